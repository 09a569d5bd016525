#include "core/process.h"

#include "attach/attachment.h"
#include "core/calls.h"
#include "core/containers.h"
#include "core/definitions.h"
#include "core/log.h"
#include "core/marks.h"
#include "core/modules.h"
#include "core/settings.h"
#include "core/system.h"
#include "core/work.h"
#include "cuda/driver.h"
#include "cuda/shared_handles.h"
#include "stacks/stacks.h"
#include "stacks/unwind.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define START_TIME_FIELD 22 /* of /proc/self/stat */

static const struct {
    const char *file_prefix, *name;
} foreign_runtimes[] = {{"libamdhip64.so", "HIP"}, {"libze_loader.so", "Level Zero"}};

static char parent_folder[PATH_MAX - 256];
static lock starting;
HOT_DATA static bool started;
static bool foreign_noted[COUNT_OF(foreign_runtimes)];

/* Copied early, because the program may clear its environment. */
static void remember_folder(void) {
    const char *folder = getenv("GPULEAK_JOURNALS");
    if (!*parent_folder && !LOAD(was_attached) && folder && strlen(folder) < sizeof parent_folder)
        memcpy(parent_folder, folder, strlen(folder) + 1);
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

static void define_process(void) {
    static char program[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", program, sizeof program - 1);
    program[length < 0 ? 0 : length] = 0;
    begin_definitions();
    add_line("program");
    add_text(program);
    define_settings();
    /* After an attach that depends on which calls can be redirected. */
    if (!LOAD(was_attached))
        add_line("counts-work");
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        if (calls[row].action == ACTION_count)
            continue;
        add_line("call");
        add_number(row + 1);
        add_text(calls[row].name);
        add_text(calls[row].released_in ? calls[row].released_in : calls[row].library->name);
        add_text(calls[row].kind);
        add_text(calls[row].action_name);
    }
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
    if (needs_entry && !enter_attachment())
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
        leave_attachment();
    errno = saved_errno;
}

void note_foreign_runtimes(void) {
    for (size_t index = 0; index < COUNT_OF(foreign_runtimes); index++) {
        struct module module;
        if (foreign_noted[index] ||
            !find_module_named(foreign_runtimes[index].file_prefix, &module))
            continue;
        foreign_noted[index] = true;
        report_gap("foreign-runtime", foreign_runtimes[index].name);
    }
}

static void forget_recording(void) {
    forget_work();
    forget_journal();
    forget_definitions();
    forget_stacks();
    forget_devices();
    forget_marks();
    forget_descriptors();
    STORE(started, false);
}

bool restart_journal(const char *folder) {
    forget_recording();
    memset(foreign_noted, 0, sizeof foreign_noted);
    snprintf(parent_folder, sizeof parent_folder, "%s", folder);
    return start_journal();
}

void refuse_journal(const char *folder, int reason) {
    char identity[96];
    describe_identity(identity, sizeof identity);
    leave_failure_marker(folder, identity, reason);
}

static void start_forked_child(void) {
    int saved_errno = errno;
    resume_module_walks();
    forget_attachment();
    forget_recording();
    reset_unwinder_lock();
    find_clock_offset();
    starting = 0;
    errno = saved_errno;
}

__attribute__((constructor)) static void on_load(int count, char **arguments) {
    (void)count;
    int saved_errno = errno;
    log_to(getenv("GPULEAK_LOG"));
    log_line("loaded into %s", program_invocation_name);
    enter_container(arguments);
    find_clock_offset();
    take_lock(&starting);
    remember_folder();
    drop_lock(&starting);
    pthread_atfork(pause_module_walks, resume_module_walks, start_forked_child);
    note_foreign_runtimes();
    errno = saved_errno;
}

/* The journal stays open: later exit handlers still make calls. */
__attribute__((destructor)) static void on_exit_begun(void) {
    note_foreign_runtimes();
    /* An attachment that is entered and never left cannot end under the exit handlers. */
    if (!LOAD(was_attached) || enter_attachment())
        note_orderly_exit();
}
