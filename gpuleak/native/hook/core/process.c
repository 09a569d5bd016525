#include "core/process.h"

#include "core/call_definitions.h"
#include "core/definitions.h"
#include "core/journal.h"
#include "core/log.h"
#include "core/resets.h"
#include "core/session.h"
#include "core/settings.h"
#include "core/system.h"
#include "core/work.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define START_TIME_FIELD 22 /* of /proc/self/stat */

static char parent_folder[PATH_MAX - 256];
static char program[PATH_MAX];
static lock starting;
HOT_DATA static bool started;

static void remember_folder(void) {
    const char *folder = getenv("GPULEAK_JOURNALS");
    if (!*parent_folder && !LOAD(was_attached) && folder && strlen(folder) < sizeof parent_folder)
        memcpy(parent_folder, folder, strlen(folder) + 1);
}

void remember_journal_folder(void) {
    take_lock(&starting);
    remember_folder();
    drop_lock(&starting);
}

static void read_start_time(char *into, size_t size) {
    char text[1024] = "";
    int file = open_file("/proc/self/stat", O_RDONLY);
    if (file >= 0) {
        read_at(file, text, sizeof text - 1, 0);
        close_file(file);
    }
    const char *field = strrchr(text, ')');
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    const char *digits = field ? field + 1 : "0";
    snprintf(into, size, "%.*s", (int)strcspn(digits, " "), digits);
}

static void describe_identity(char *into, size_t size) {
    char start_time[24];
    char link[40] = "";
    read_start_time(start_time, sizeof start_time);
    bool known = readlink("/proc/self/ns/pid", link, sizeof link - 1) > 0;
    const char *namespace = known ? link + strcspn(link, "0123456789") : "0";
    snprintf(into, size, "%.*s-%d-%s", (int)strcspn(namespace, "]"), namespace, getpid(),
             start_time);
}

const char *program_path(void) { return program; }

static void define_process(void) {
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    program[length < 0 ? 0 : length] = 0;
    begin_definitions();
    add_line("program");
    add_text(program);
    define_settings();
    /* After an attach that depends on which calls can be redirected. */
    if (!LOAD(was_attached))
        add_line("counts-work");
    if (LOAD(is_guarding))
        add_line("guards");
    define_calls();
    end_definitions();
}

RARE static void start_journal_once(void) {
    take_lock(&starting);
    if (!started) {
        char identity[96];
        remember_folder();
        describe_identity(identity, sizeof identity);
        if (*parent_folder && create_journal(parent_folder, identity)) {
            /* A detach unmaps the status page, perhaps under a launch. */
            if (!LOAD(was_attached))
                keep_work_at(published_work());
            define_process();
            publish_journal();
            log_line("recording as %s", identity);
        } else {
            log_line("not recording: %s", *parent_folder ? strerror(errno) : "no journal folder");
        }
        STORE(started, true);
    }
    drop_lock(&starting);
}

bool start_journal(void) {
    if (!LOAD(started))
        start_journal_once();
    return journal_is_writable();
}

void report_gap(const char *code, const char *detail) {
    bool needs_entry = LOAD(was_attached);
    if (needs_entry && !enter_session())
        return;
    int saved_errno = errno;
    log_line("gap: %s %s", code, detail);
    if (start_journal()) {
        begin_definitions();
        add_line("gap");
        add_text(code);
        add_text(detail);
        end_definitions();
    }
    if (needs_entry)
        leave_session();
    errno = saved_errno;
}

static void forget_start(void) {
    starting = 0;
    STORE(started, false);
}
RESET_FOR_NEW_JOURNAL(forget_start);

bool restart_journal(const char *folder) {
    RUN_RESETS(new_journal_resets);
    snprintf(parent_folder, sizeof parent_folder, "%s", folder);
    return start_journal();
}

void refuse_journal(const char *folder, int reason) {
    char identity[96];
    describe_identity(identity, sizeof identity);
    leave_failure_marker(folder, identity, reason);
}
