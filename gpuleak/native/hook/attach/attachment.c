#include "attach/attachment.h"

#include "attach/redirects.h"
#include "core/journal.h"
#include "core/log.h"
#include "core/modules.h"
#include "core/process.h"
#include "core/system.h"
#include "core/work.h"
#include "cuda/census.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>

#define POLL_NS 10000000
#define POLLS_BETWEEN_CHECKS 10

HOT_DATA bool was_attached;
static bool is_recording;
static unsigned recorders;
static lock session;

bool enter_attachment(void) {
    __atomic_add_fetch(&recorders, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&is_recording, __ATOMIC_SEQ_CST))
        return true;
    leave_attachment();
    return false;
}

void leave_attachment(void) { __atomic_sub_fetch(&recorders, 1, __ATOMIC_SEQ_CST); }

void forget_attachment(void) {
    undo_redirects();
    is_recording = false;
    recorders = 0;
    session = 0;
}

static void follow_until_released(void) {
    bool has_lost_redirect = false;
    for (unsigned polls = 1; lease_holds(); polls++) {
        pause_ns(POLL_NS);
        STORE(*published_work(), read_work());
        if (polls % POLLS_BETWEEN_CHECKS)
            continue;
        notice_unloads();
        redirect_imports();
        const char *lost = has_lost_redirect ? NULL : find_lost_redirect();
        if (lost)
            report_gap("call-not-wrapped", lost);
        has_lost_redirect |= lost != NULL;
    }
}

static void record_session(void) {
    __atomic_store_n(&is_recording, true, __ATOMIC_SEQ_CST);
    redirect_driver();
    /* A release that began unseen must be over before the census looks. */
    pause_ns(POLL_NS);
    take_census();
    note_foreign_runtimes();
    follow_until_released();
    undo_redirects();
    __atomic_store_n(&is_recording, false, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&recorders, __ATOMIC_SEQ_CST))
        pause_ns(POLL_NS / 10);
}

/* The whole life of the thread that inject/loader_x86_64.S starts. The number in its name is the
 * version of what it agrees on with gpuleak: a hook stays loaded after a detach. */
/* NOLINTNEXTLINE(misc-use-internal-linkage) */
__attribute__((visibility("default"))) void gpuleak_attach_1(const char *folder) {
    prctl(PR_SET_NAME, "gpuleak");
    if (!try_lock(&session)) {
        refuse_journal(folder, EBUSY);
        return;
    }
    STORE(was_attached, true);
    notice_unloads();
    /* The process has no variable of gpuleak's, so gpuleak leaves a link. */
    char log[PATH_MAX];
    snprintf(log, sizeof log, "%s/log", folder);
    log_to(log);
    if (!plan_driver_redirects())
        refuse_journal(folder, ENOEXEC);
    else if (restart_journal(folder))
        record_session();
    undo_redirects();
    release_modules();
    close_journal();
    drop_lock(&session);
}
