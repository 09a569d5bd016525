#include "reclaim/reclaiming.h"

#include "core/process.h"
#include "core/resets.h"
#include "core/system.h"
#include "core/work.h"
#include "reclaim/board.h"
#include "reclaim/closer.h"
#include "reclaim/contexts.h"
#include "reclaim/debts.h"
#include "reclaim/exports.h"
#include "reclaim/mappings.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char board_folder[PATH_MAX - 64];
static enum { OFF, WANTED, ON } state;
static bool is_attached;
static lock changing;

/* A child has its own place on the board, unless the parent was only attached to. */
static void start_again_after_fork(void) {
    changing = 0;
    state = state == OFF || is_attached ? OFF : WANTED;
}
RESET_AFTER_FORK(start_again_after_fork);

bool start_guarding(const char *folder, bool is_late) {
    if (LOAD(state) != OFF || !folder || !has_board(folder))
        return false;
    snprintf(board_folder, sizeof board_folder, "%s", folder);
    is_attached = is_late;
    if (is_late)
        follow_contexts_late(LOAD(is_guarding));
    /* What an open added while the last attach was ending. */
    forget_mappings_of(0);
    STORE(is_guarding, true);
    STORE(dispatches_graph_launches, true);
    return true;
}

void start_reclaiming(void) { STORE(state, WANTED); }

/* Under `run` it starts with the process, so that no launch goes round its guard. */
static void start_if_asked(void) {
    if (start_guarding(getenv("GPULEAK_JOURNALS"), false))
        start_reclaiming();
    else
        STORE(needs_no_guards, true);
}
RESET_AT_LOAD(start_if_asked);

RARE static void join_once(void) {
    take_lock(&changing);
    if (LOAD(state) == WANTED) {
        bool has_joined = join_board(board_folder);
        if (has_joined) {
            start_exports();
            allow_closing();
        } else {
            report_gap("not-reclaiming", strerror(errno));
        }
        STORE(state, has_joined ? ON : OFF);
    }
    drop_lock(&changing);
}

bool is_reclaiming(void) {
    if (LOAD(state) == WANTED)
        join_once();
    return LOAD(state) == ON;
}

bool stop_reclaiming(void) {
    take_lock(&changing);
    bool was_on = is_attached && LOAD(state) == ON;
    if (is_attached)
        STORE(state, OFF);
    drop_lock(&changing);
    if (was_on) {
        stop_closing();
        stop_exports();
        forget_mappings_of(0);
        leave_board();
    }
    bool owes = is_attached && has_debts();
    if (is_attached)
        STORE(is_guarding, owes);
    return owes;
}
