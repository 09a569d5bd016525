/* What reclaiming does around each call that concerns it. The rows name these. */
#pragma once

#include "core/calls.h"
#include "reclaim/runtime.h"

call_guard guard_export, guard_free, guard_open, guard_close;
call_guard guard_queueing, guard_wait, guard_wait_for_named, guard_capture_start, guard_capture_end;
call_guard guard_new_context, guard_destroy, guard_reset, guard_shutdown;
call_guard guard_handed_out_pointer, guard_pointers_for_kernels;
/* For any other call of the driver. */
call_guard retry_when_full;

/* Whether a detach must leave this row's calls to the hook while closes are owed. */
static inline bool settles_debts(const struct call *call) {
    return call->guard == guard_close || call->guard == guard_destroy || call->guard == guard_reset;
}
