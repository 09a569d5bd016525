#include "core/foreign_runtimes.h"

#include "core/modules.h"
#include "core/process.h"
#include "core/resets.h"
#include "core/session.h"

#include <string.h>

static const struct {
    const char *file_prefix, *name;
} runtimes[] = {{"libamdhip64.so", "HIP"}, {"libze_loader.so", "Level Zero"}};

static bool is_noted[COUNT_OF(runtimes)];

void note_foreign_runtimes(void) {
    for (size_t index = 0; index < COUNT_OF(runtimes); index++) {
        struct module module;
        if (is_noted[index] || !find_module_named(runtimes[index].file_prefix, &module))
            continue;
        is_noted[index] = true;
        report_gap("foreign-runtime", runtimes[index].name);
    }
}

/* A forked child would only repeat its parent. */
static void forget_foreign_runtimes(void) {
    if (LOAD(was_attached))
        memset(is_noted, 0, sizeof is_noted);
}
RESET_FOR_NEW_JOURNAL(forget_foreign_runtimes);
