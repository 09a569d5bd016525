/* Records in a process that was already running. That can begin and end many times. */
#include "attach/redirects.h"
#include "core/foreign_runtimes.h"
#include "core/journal.h"
#include "core/log.h"
#include "core/modules.h"
#include "core/process.h"
#include "core/resets.h"
#include "core/session.h"
#include "core/system.h"
#include "core/work.h"
#include "cuda/census.h"
#include "pools/attaching.h"
#include "pools/pools.h"
#include "reclaim/reclaiming.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define POLL_NS 10000000
#define POLLS_BETWEEN_CHECKS 10

static lock attaching;

/* A forked child gets neither the thread nor the journal. */
static void forget_attachment(void) {
    undo_redirects(false);
    attaching = 0;
}
RESET_AFTER_FORK(forget_attachment);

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

static void record_session(bool is_to_reclaim) {
    open_session();
    redirect_driver();
    /* A release that began unseen must be over before the census looks. */
    pause_ns(POLL_NS);
    take_census();
    const char *unguarded = is_to_reclaim ? find_unguarded_call() : NULL;
    if (unguarded)
        report_gap("not-reclaiming", unguarded);
    else if (is_to_reclaim)
        start_reclaiming();
    note_foreign_runtimes();
    begin_pools();
    follow_until_released();
    undo_redirects(stop_reclaiming());
    close_session();
    end_pools();
}

static bool wants_pools(const char *folder) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/pools", folder);
    return !getenv("GPULEAK_NO_POOLS") && !syscall(SYS_faccessat, AT_FDCWD, path, F_OK);
}

/* The whole life of the thread that inject/loader_x86_64.S starts. The number in its name is the
 * version of what it agrees on with gpuleak: a hook stays loaded after a detach. */
/* NOLINTNEXTLINE(misc-use-internal-linkage) */
__attribute__((visibility("default"))) void gpuleak_attach_1(const char *folder) {
    prctl(PR_SET_NAME, "gpuleak");
    if (!try_lock(&attaching)) {
        refuse_journal(folder, EBUSY);
        return;
    }
    STORE(was_attached, true);
    notice_unloads();
    /* The process has no variable of gpuleak's, so gpuleak leaves a link. */
    char log[PATH_MAX];
    snprintf(log, sizeof log, "%s/log", folder);
    log_to(log);
    want_pools(wants_pools(folder));
    bool is_to_reclaim = start_guarding(folder, true);
    if (!plan_driver_redirects(is_to_reclaim))
        refuse_journal(folder, ENOEXEC);
    else if (restart_journal(folder))
        record_session(is_to_reclaim);
    undo_redirects(stop_reclaiming());
    release_modules();
    close_journal();
    drop_lock(&attaching);
}
