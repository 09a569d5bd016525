#include "core/marks.h"

#include "core/definitions.h"
#include "core/lookup.h"
#include "core/resets.h"
#include "core/system.h"

#include <stdio.h>

/* A program that puts its step's number in the name must not fill the journal with names. */
#define MOST_NAMES 256

const struct library library_gpuleak = {.name = "gpuleak", .file_prefix = "libgpuleak"};

static word keys[MOST_NAMES];
static unsigned name_count;

static void forget_marks(void) { name_count = 0; }
RESET_FOR_NEW_JOURNAL(forget_marks);

void note_mark(const struct invocation *invocation, struct record *record) {
    char name[128];
    const char *given = (const char *)argument(invocation, 0);
    snprintf(name, sizeof name, "%s", given ? given : "");
    word key = 0;
    for (const char *letter = name; *letter; letter++)
        key = mix(key, (unsigned char)*letter);
    begin_definitions();
    unsigned number = 0;
    while (number < name_count && keys[number] != key)
        number++;
    if (number == name_count && number < MOST_NAMES) {
        keys[name_count++] = key;
        add_line("mark");
        add_number(number);
        add_text(name);
    }
    end_definitions();
    record->handle = number;
}

static int do_nothing(const char *name) {
    (void)name;
    return 0;
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): gpuleak.h finds it by dlsym */
__attribute__((visibility("default"))) void gpuleak_record_mark(const char *name) {
    ((int (*)(const char *))wrap_function(ROW_gpuleak_mark, do_nothing))(name);
}
