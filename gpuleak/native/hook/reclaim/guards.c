#include "reclaim/guards.h"

#include "core/process.h"
#include "core/system.h"
#include "reclaim/closer.h"
#include "reclaim/contexts.h"
#include "reclaim/debts.h"
#include "reclaim/exports.h"
#include "reclaim/gate.h"
#include "reclaim/mappings.h"
#include "reclaim/own_calls.h"
#include "reclaim/reclaiming.h"

#define ARGUMENT(index) argument(pending->invocation, index)
#define RUNTIME (pending->call->library->runtime)
/* The address that a call which succeeded is about. */
#define ADDRESS read_source(pending->call->handle, pending->invocation, true)

/* Only the low half of the register holds the result. */
static bool is_success(word returned) { return !(int)returned; }

static word with_retry(const struct pending_call *pending, call_guard *attempt) {
    if (!is_reclaiming())
        return attempt(pending);
    word closes_before = closed_count();
    word returned = attempt(pending);
    if ((int)returned != RUNTIME->out_of_memory || !ask_holders(closes_before) ||
        !is_success(attempt(pending)))
        return returned;
    pending->record->flags |= FLAG_RETRIED;
    return 0;
}

word retry_when_full(const struct pending_call *pending) {
    return pending->call->action == ACTION_acquire ? with_retry(pending, invoke) : invoke(pending);
}

word guard_export(const struct pending_call *pending) {
    word returned = invoke(pending);
    if (is_success(returned) && is_reclaiming())
        note_export(RUNTIME, RUNTIME->exported_key(pending->invocation), ADDRESS);
    return returned;
}

word guard_free(const struct pending_call *pending) {
    if (!is_reclaiming())
        return invoke(pending);
    struct exported_block block;
    struct pointer pointer;
    bool was_exported = find_exported_block(ARGUMENT(0), &block);
    bool waits = RUNTIME->has_waiting_frees && has_mappings() &&
                 RUNTIME->describe(ARGUMENT(0), &pointer) && pointer.free_waits &&
                 pointer.context_id;
    word mark = queue_mark();
    word returned = invoke(pending);
    if (is_success(returned) && was_exported)
        note_free_in(RUNTIME, &block);
    if (is_success(returned) && waits) {
        note_wait(pointer.context, mark, false);
        try_reclaiming(0);
    }
    return returned;
}

static word open_once(const struct pending_call *pending) {
    word key = RUNTIME->opened_key(pending->invocation);
    struct holder holder = find_holder(pending->invocation->caller, holder_patterns());
    struct listing *listing = find_listing(key);
    enter_gate(false);
    word returned = invoke(pending);
    bool can_reclaim = is_success(returned) && note_open(RUNTIME, ADDRESS, key, listing, holder);
    leave_gate();
    if (can_reclaim)
        start_closer();
    return returned;
}

word guard_open(const struct pending_call *pending) {
    if (!is_reclaiming())
        return invoke(pending);
    try_reclaiming(0);
    return with_retry(pending, open_once);
}

word guard_close(const struct pending_call *pending) {
    word caller = find_holder(pending->invocation->caller, NULL).id;
    word key;
    enter_gate(false);
    /* It comes after whatever was reclaimed while it waited at the gate. */
    pending->record->enter_ns = now_ns();
    bool is_owed = note_close(ARGUMENT(0), caller, &key);
    word returned = is_owed ? 0 : invoke(pending);
    leave_gate();
    if (is_owed) {
        pending->record->flags |= FLAG_OWED;
        pending->record->related = key;
    }
    return returned;
}

word guard_queueing(const struct pending_call *pending) {
    enter_gate(true);
    word returned = invoke(pending);
    leave_gate();
    return returned;
}

static word wait_for(CUcontext context, const struct pending_call *pending) {
    word mark = queue_mark();
    word returned = invoke(pending);
    if (is_success(returned) && (context || QUERY_DRIVER(cuCtxGetCurrent, &context))) {
        note_wait(context, mark, true);
        try_reclaiming(0);
    }
    return returned;
}

word guard_wait(const struct pending_call *pending) { return wait_for(NULL, pending); }

word guard_wait_for_named(const struct pending_call *pending) {
    return wait_for((CUcontext)ARGUMENT(0), pending);
}

/* Each thread has a default stream of its own. */
static word captured_stream(const struct pending_call *pending) {
    static __thread char own_stream;
    word stream = ARGUMENT(0);
    return !stream || (CUstream)stream == CU_STREAM_PER_THREAD ? (word)&own_stream : stream;
}

word guard_capture_start(const struct pending_call *pending) {
    enter_gate(true);
    word returned = invoke(pending);
    if (is_success(returned))
        note_capture_start(captured_stream(pending));
    leave_gate();
    return returned;
}

word guard_capture_end(const struct pending_call *pending) {
    word returned = invoke(pending);
    if (is_success(returned) || (CUresult)returned == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED)
        note_capture_end(captured_stream(pending));
    return returned;
}

word guard_new_context(const struct pending_call *pending) {
    word returned = with_retry(pending, invoke);
    if (is_success(returned))
        follow_context(*(const CUcontext *)ARGUMENT(0));
    return returned;
}

static void end_context(word context) {
    forget_mappings_of(context);
    end_debts_of(context);
    end_exports_of(context);
}

word guard_destroy(const struct pending_call *pending) {
    enter_gate(false);
    word context = drop_context((CUcontext)ARGUMENT(0));
    word returned = invoke(pending);
    if (context && is_success(returned))
        end_context(context);
    else if (context)
        follow_context((CUcontext)ARGUMENT(0));
    leave_gate();
    return returned;
}

word guard_reset(const struct pending_call *pending) {
    word contexts[MOST_CONTEXTS];
    enter_gate(false);
    word returned = invoke(pending);
    for (unsigned count = drop_reset_contexts(contexts); count--;)
        end_context(contexts[count]);
    leave_gate();
    return returned;
}

word guard_shutdown(const struct pending_call *pending) {
    enter_gate(false);
    word returned = invoke(pending);
    word context = RUNTIME->find_ended_context();
    if (context)
        end_context(context);
    leave_gate();
    return returned;
}

/* The program may read through it whatever becomes of the owner. */
word guard_handed_out_pointer(const struct pending_call *pending) {
    word returned = invoke(pending);
    if (!(int8_t)returned) /* UCX's status is one byte */
        keep_mapping(ADDRESS);
    return returned;
}

/* UCX's device interface hands out pointers in a form that only its kernels read. */
word guard_pointers_for_kernels(const struct pending_call *pending) {
    static bool was_reported;
    if (is_reclaiming() && !__atomic_exchange_n(&was_reported, true, __ATOMIC_ACQ_REL)) {
        stop_closing();
        report_gap("not-reclaiming", "UCX hands its mappings to kernels");
    }
    return invoke(pending);
}
