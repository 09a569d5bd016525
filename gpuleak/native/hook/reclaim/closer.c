#include "reclaim/closer.h"

#include "core/log.h"
#include "core/own_thread.h"
#include "core/resets.h"
#include "core/system.h"
#include "core/unknown_versions.h"
#include "reclaim/board.h"
#include "reclaim/contexts.h"
#include "reclaim/gate.h"
#include "reclaim/mappings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#define TICK_NS (50 * MILLISECOND_NS)
#define TICKS_BETWEEN_DEATH_CHECKS 5
#define USUAL_PATIENCE_NS (MILLISECOND_NS / 5)
#define URGENT_PATIENCE_NS (1500 * MILLISECOND_NS)
/* Work that outlasted that may be waiting for a launch, which is not held up so long again soon. */
#define BACK_OFF_NS (10000 * MILLISECOND_NS)
#define LONGEST_STOP_NS (5000 * MILLISECOND_NS)

static struct {
    lock starting;
    bool may_close, has_thread, is_running;
    unsigned closing_count;
    uint32_t answered;
} closer;

static void forget_closer(void) { memset(&closer, 0, sizeof closer); }
RESET_AFTER_FORK(forget_closer);

static bool may_close(void) { return __atomic_load_n(&closer.may_close, __ATOMIC_SEQ_CST); }

void try_reclaiming(uint64_t patience_ns) {
    /* Such a call went round its guard, and may have queued or closed anything. */
    if (!may_close() || has_called_unknown_version() || !has_stale_mappings())
        return;
    __atomic_add_fetch(&closer.closing_count, 1, __ATOMIC_SEQ_CST);
    uint64_t deadline_ns = now_ns() + patience_ns;
    if (may_close() && hold_gate(deadline_ns)) {
        if (are_contexts_idle(deadline_ns))
            close_stale_mappings();
        release_gate();
    }
    __atomic_sub_fetch(&closer.closing_count, 1, __ATOMIC_SEQ_CST);
}

static void make_room(void) {
    static uint64_t hasty_until_ns;
    uint64_t grace_end_ns = now_ns() + URGENT_PATIENCE_NS;
    while (may_close() && notice_deaths() && now_ns() < grace_end_ns)
        pause_ns(TICK_NS);
    bool is_hasty = now_ns() < hasty_until_ns;
    uint64_t began_ns = now_ns();
    try_reclaiming(is_hasty ? TICK_NS / 10 : URGENT_PATIENCE_NS);
    if (!is_hasty && now_ns() - began_ns >= URGENT_PATIENCE_NS && has_stale_mappings()) {
        log_line("memory was asked for, and queued work keeps stale mappings open");
        hasty_until_ns = now_ns() + BACK_OFF_NS;
    }
}

static void *keep_closing(void *unused) {
    prctl(PR_SET_NAME, "gpuleak-reclaim");
    for (unsigned ticks = 1; may_close(); ticks++) {
        await_request(closer.answered, TICK_NS);
        uint32_t request = newest_request();
        if (request != closer.answered) {
            make_room();
            answer_request(closer.answered = request);
            continue;
        }
        if (ticks % TICKS_BETWEEN_DEATH_CHECKS == 0)
            notice_deaths();
        try_reclaiming(USUAL_PATIENCE_NS);
    }
    STORE(closer.is_running, false);
    return unused;
}

void start_closer(void) {
    static bool stops_at_exit;
    take_lock(&closer.starting);
    if (!closer.has_thread && may_close()) {
        closer.has_thread = true;
        /* This late, so that it comes before the handlers that take the driver down. */
        stops_at_exit = stops_at_exit || !atexit(stop_closing);
        closer.answered = enlist_as_holder();
        STORE(closer.is_running, true);
        if (!stops_at_exit || !start_own_thread(keep_closing)) {
            resign_as_holder();
            STORE(closer.is_running, false);
            log_line("no thread could be started, so only the program's own calls reclaim");
        }
    }
    drop_lock(&closer.starting);
}

void allow_closing(void) { __atomic_store_n(&closer.may_close, true, __ATOMIC_SEQ_CST); }

void stop_closing(void) {
    take_lock(&closer.starting);
    __atomic_store_n(&closer.may_close, false, __ATOMIC_SEQ_CST);
    if (closer.has_thread)
        wake_holders();
    closer.has_thread = false;
    drop_lock(&closer.starting);
    /* Bounded, since a signal handler may call exit in the middle of a close. */
    uint64_t deadline_ns = now_ns() + LONGEST_STOP_NS;
    while ((LOAD(closer.is_running) || __atomic_load_n(&closer.closing_count, __ATOMIC_SEQ_CST)) &&
           now_ns() < deadline_ns)
        pause_ns(USUAL_PATIENCE_NS);
    resign_as_holder();
}
