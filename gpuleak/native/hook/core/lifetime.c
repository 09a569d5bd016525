/* What the hook does when it is loaded, at a fork and at the exit. */
#include "core/containers.h"
#include "core/foreign_runtimes.h"
#include "core/journal.h"
#include "core/log.h"
#include "core/modules.h"
#include "core/process.h"
#include "core/resets.h"
#include "core/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

static void start_forked_child(void) {
    int saved_errno = errno;
    resume_module_walks();
    find_clock_offset();
    RUN_RESETS(fork_resets);
    RUN_RESETS(new_journal_resets);
    errno = saved_errno;
}

__attribute__((constructor)) static void on_load(int count, char **arguments) {
    (void)count;
    int saved_errno = errno;
    log_to(getenv("GPULEAK_LOG"));
    log_line("loaded into %s", program_invocation_name);
    enter_container(arguments);
    find_clock_offset();
    remember_journal_folder();
    RUN_RESETS(load_resets);
    pthread_atfork(pause_module_walks, resume_module_walks, start_forked_child);
    note_foreign_runtimes();
    errno = saved_errno;
}

/* The journal stays open: later exit handlers still make calls. */
__attribute__((destructor)) static void on_exit_begun(void) {
    note_foreign_runtimes();
    /* A session that is entered and never left cannot end under the exit handlers. */
    if (!LOAD(was_attached) || enter_session())
        note_orderly_exit();
}
