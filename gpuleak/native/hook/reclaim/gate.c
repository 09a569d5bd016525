#include "reclaim/gate.h"

#include "core/resets.h"
#include "core/system.h"

#define INSIDE 0xffffffU /* the low bits count the threads inside */
#define HELD ((word)1 << 24)
#define QUEUED ((word)1 << 25) /* the high ones count what was queued */
#define POLL_NS 20000

static word gate = QUEUED;
static __thread unsigned depth;

static void forget_gate(void) {
    gate = QUEUED;
    depth = 0;
}
RESET_AFTER_FORK(forget_gate);

void enter_gate(bool queues) {
    bool is_nested = depth++;
    word step = (queues ? QUEUED : 0) + !is_nested;
    for (word seen = LOAD(gate);; seen = LOAD(gate)) {
        if (seen & HELD && !is_nested)
            pause_ns(POLL_NS);
        else if (__atomic_compare_exchange_n(&gate, &seen, seen + step, false, __ATOMIC_ACQ_REL,
                                             __ATOMIC_ACQUIRE))
            return;
    }
}

void leave_gate(void) {
    if (!--depth)
        __atomic_sub_fetch(&gate, 1, __ATOMIC_ACQ_REL);
}

word queue_mark(void) {
    word seen = LOAD(gate);
    return seen & INSIDE ? 0 : seen / QUEUED;
}

bool hold_gate(uint64_t deadline_ns) {
    while (__atomic_fetch_or(&gate, HELD, __ATOMIC_ACQ_REL) & HELD) {
        if (now_ns() >= deadline_ns)
            return false;
        pause_ns(POLL_NS);
    }
    while (LOAD(gate) & INSIDE) {
        if (now_ns() >= deadline_ns) {
            release_gate();
            return false;
        }
        pause_ns(POLL_NS);
    }
    return true;
}

void release_gate(void) { __atomic_fetch_and(&gate, ~HELD, __ATOMIC_ACQ_REL); }
