/* Passes one intercepted call on, and records it. */
#include "core/calls.h"
#include "core/lookup.h"
#include "core/observers.h"
#include "core/passing.h"
#include "core/process.h"
#include "core/session.h"
#include "core/system.h"
#include "core/work.h"
#include "stacks/stack_cache.h"
#include "stacks/stacks.h"
#include "stacks/unwind.h"

#include <errno.h>
#include <string.h>

HOT_DATA __typeof__(record_observer) record_observer;

/* The innermost traced call that this thread is in, or that an exception or longjmp has left. */
static __thread struct active {
    const struct call *call;
    word sp;
} active;

/* Set while the hook's own code runs, so that a signal handler cannot enter it again. */
static __thread bool recording;

/* A stack that cannot be followed as far as that call is taken to be inside it. */
RARE static bool is_inside_active_call(struct frame caller) {
    word pcs[MOST_FRAMES];
    word sps[MOST_FRAMES];
    unsigned count = unwind(caller, pcs, sps);
    for (unsigned index = 0; index < count; index++)
        if (sps[index] >= active.sp)
            return index && is_in_hook((const void *)pcs[index - 1]);
    return true;
}

/* One call can enter twice: through another interposer, or as a variant built on its sibling. */
static bool is_second_entry(const struct call *call, const struct invocation *invocation) {
    const struct call *outer = active.call;
    if (!outer || invocation->caller.sp >= active.sp || outer->library != call->library ||
        outer->action != call->action || strcmp(outer->kind, call->kind) != 0)
        return false;
    /* Not while the hook's own code is interrupted, which may hold the unwinder's lock. */
    if (recording)
        return true;
    int saved_errno = errno;
    recording = true;
    if (!is_inside_active_call(invocation->caller))
        active.call = NULL;
    recording = false;
    errno = saved_errno;
    return active.call;
}

static void write_call(unsigned row, const struct invocation *invocation, struct record *record) {
    const struct call *call = &calls[row];
    if (recording) {
        count_lost_call();
        return;
    }
    int saved_errno = errno;
    recording = true;
    if (start_journal()) {
        bool succeeded = record->result == 0;
        record->call = row + 1;
        record->work = (uint32_t)read_work();
        record->handle |= read_source(call->handle, invocation, succeeded);
        record->size = read_source(call->size, invocation, succeeded);
        record->related |= read_source(call->related, invocation, succeeded);
        if (call->library->note_call)
            call->library->note_call(call, invocation, record);
        if (call->scope)
            record->scope = read_source(call->scope, invocation, succeeded);
        if (call->after)
            call->after(invocation, record);
        if (record->call) {
            record->stack = intern_stack(invocation->caller);
            append_record(record);
            if (LOAD(record_observer))
                LOAD(record_observer)(call, record);
        }
    } else {
        count_lost_call();
    }
    recording = false;
    errno = saved_errno;
}

static void record_call(unsigned row, const struct invocation *invocation, struct record *record) {
    bool needs_entry = LOAD(was_attached);
    if (needs_entry && !enter_session())
        return;
    write_call(row, invocation, record);
    if (needs_entry)
        leave_session();
}

/* First, because a job may never come back from it. */
RARE static void record_shutdown(unsigned row, const struct invocation *invocation) {
    struct record record = {.device = NO_DEVICE};
    record.exit_ns = record.enter_ns = now_ns();
    record_call(row, invocation, &record);
}

static word pass_on(const struct pending_call *pending, bool is_guarded) {
    const struct call *call = pending->call;
    call_guard *guard = NULL;
    if (is_guarded)
        guard = call->guard ? call->guard : call->library->guard;
    return guard ? guard(pending) : invoke(pending);
}

HOT_CODE word dispatch(unsigned entry, const struct invocation *invocation) {
    unsigned row;
    void *target = find_target(entry, invocation->caller.pc, &row);
    const struct call *call = &calls[row];
    if (!target) {
        errno = EOPNOTSUPP;
        return call->handle == RETURNED ? 0 : (word)call->library->not_supported;
    }
    struct record record = {.device = NO_DEVICE};
    struct pending_call pending = {call, target, invocation, &record};
    bool is_guarded = LOAD(is_guarding);
    if (is_guarded && is_own_call)
        return invoke(&pending);
    if (is_work(row))
        count_work();
    if (!is_recorded(row) || (call->only_if && !LOAD(*call->only_if)))
        return pass_on(&pending, is_guarded);
    if (is_second_entry(call, invocation))
        return invoke(&pending);

    bool is_release = call->action == ACTION_release;
    if (!call->is_instant || is_release)
        record.enter_ns = now_ns();
    if (call->action == ACTION_shut_down)
        record_shutdown(row, invocation);
    struct active outer = active;
    active = (struct active){call, invocation->caller.sp};
    word returned = pass_on(&pending, is_guarded);
    active = outer;
    prefetch_stack(invocation->caller);
    prefetch_slot();
    record.exit_ns = call->is_instant && is_release ? record.enter_ns : now_ns();
    record.enter_ns = record.enter_ns ? record.enter_ns : record.exit_ns;
    if (call->handle == RETURNED) {
        record.handle = returned;
        record.result = returned ? 0 : -1;
    } else if (!call->returns_nothing) {
        record.result = (int32_t)returned;
    }

    if (call->action == ACTION_look_up)
        call->after(invocation, &record);
    else if (call->action != ACTION_shut_down)
        record_call(row, invocation, &record);
    return returned;
}
