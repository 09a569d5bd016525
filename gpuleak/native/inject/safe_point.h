/* Whether a thread can be made to start another without upsetting what it was doing. */
#pragma once

#include "target.h"

struct thread_state {
    struct frame frame;
    long call; /* the system call that it is in, or -1 */
    word arguments[2];
};

enum wait_kind {
    WAITS_FOR_EVENTS, /* such as the driver's own thread, which the job does not miss */
    WAITS,
    RUNS,
    IS_BUSY_IN_KERNEL,
};

enum wait_kind classify_wait(const struct target *target, const struct thread_state *state);

/* Only a stack that unwinds to its very end can show that. */
bool is_at_safe_point(struct target *target, const struct thread_state *state);
