#include "core/session.h"

#include "core/resets.h"

#define POLL_NS 1000000

HOT_DATA bool was_attached;
static bool is_open;
static unsigned recorders;

bool enter_session(void) {
    __atomic_add_fetch(&recorders, 1, __ATOMIC_SEQ_CST);
    if (__atomic_load_n(&is_open, __ATOMIC_SEQ_CST))
        return true;
    leave_session();
    return false;
}

void leave_session(void) { __atomic_sub_fetch(&recorders, 1, __ATOMIC_SEQ_CST); }

void open_session(void) { __atomic_store_n(&is_open, true, __ATOMIC_SEQ_CST); }

void close_session(void) {
    __atomic_store_n(&is_open, false, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&recorders, __ATOMIC_SEQ_CST))
        pause_ns(POLL_NS);
}

static void forget_session(void) {
    is_open = false;
    recorders = 0;
}
RESET_AFTER_FORK(forget_session);
