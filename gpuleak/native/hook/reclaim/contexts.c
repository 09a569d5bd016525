#include "reclaim/contexts.h"

#include "core/resets.h"
#include "core/system.h"
#include "reclaim/gate.h"
#include "reclaim/own_calls.h"

#include <string.h>

#define MOST_CAPTURES 256
#define POLL_NS 50000
/* No call tells of a capture without spoiling it. One from before an attach is taken to be over
 * after this, or an idle holder would never be reclaimed from. */
#define LONGEST_CAPTURE_NS (10000 * MILLISECOND_NS)

struct context {
    CUcontext handle;
    word id;
    word idle_mark;      /* the queue's mark at the program's last wait for all of it */
    bool hides_captures; /* nothing has shown yet that none from before an attach goes on */
};

static struct {
    lock busy;
    struct context contexts[MOST_CONTEXTS];
    word capturing_streams[MOST_CAPTURES];
    unsigned context_count, capture_count;
    uint64_t unseen_captures_end_ns;
    bool has_lost_count;
} known;

static void forget_contexts(void) { memset(&known, 0, sizeof known); }
RESET_AFTER_FORK(forget_contexts);

void follow_contexts_late(bool keeps_contexts) {
    take_lock(&known.busy);
    /* Unless closes were owed, the ends of an earlier attach's contexts went unseen. */
    if (!keeps_contexts)
        known.context_count = 0;
    for (unsigned index = 0; index < known.context_count; index++) {
        known.contexts[index].idle_mark = 0;
        known.contexts[index].hides_captures = true;
    }
    known.capture_count = 0;
    known.unseen_captures_end_ns = now_ns() + LONGEST_CAPTURE_NS;
    known.has_lost_count = false;
    drop_lock(&known.busy);
}

static struct context *find_context(CUcontext handle) {
    for (unsigned index = 0; index < known.context_count; index++)
        if (known.contexts[index].handle == handle)
            return &known.contexts[index];
    return NULL;
}

static word remove_context(struct context *context) {
    word id = context->id;
    *context = known.contexts[--known.context_count];
    return id;
}

word follow_context(CUcontext context) {
    uint64_t id;
    if (!QUERY_DRIVER(cuCtxGetId, context, &id))
        return 0;
    id++; /* so that 0 is none */
    take_lock(&known.busy);
    unsigned index = 0;
    while (index < known.context_count && known.contexts[index].id != id)
        index++;
    if (index == MOST_CONTEXTS)
        known.has_lost_count = true;
    else if (index == known.context_count)
        known.contexts[known.context_count++] =
            (struct context){.handle = context, .id = id, .hides_captures = true};
    drop_lock(&known.busy);
    return index == MOST_CONTEXTS ? 0 : id;
}

word drop_context(CUcontext context) {
    take_lock(&known.busy);
    struct context *found = find_context(context);
    word id = found ? remove_context(found) : 0;
    drop_lock(&known.busy);
    return id;
}

unsigned drop_reset_contexts(word ids[MOST_CONTEXTS]) {
    unsigned count = 0;
    take_lock(&known.busy);
    for (unsigned index = known.context_count; index--;) {
        struct context *context = &known.contexts[index];
        uint64_t id = 0;
        CUresult result = DRIVER_RESULT(cuCtxGetId, context->handle, &id);
        if (result == CUDA_ERROR_CONTEXT_IS_DESTROYED || (!result && id + 1 != context->id))
            ids[count++] = remove_context(context);
    }
    drop_lock(&known.busy);
    return count;
}

void note_wait(CUcontext context, word mark, bool fails_in_capture) {
    take_lock(&known.busy);
    struct context *found = find_context(context);
    if (found) {
        found->idle_mark = mark;
        found->hides_captures &= !fails_in_capture;
    }
    drop_lock(&known.busy);
}

void note_capture_start(word stream) {
    take_lock(&known.busy);
    if (known.capture_count < MOST_CAPTURES)
        known.capturing_streams[known.capture_count++] = stream;
    else
        known.has_lost_count = true;
    drop_lock(&known.busy);
}

void note_capture_end(word stream) {
    take_lock(&known.busy);
    for (unsigned index = known.capture_count; index--;)
        if (known.capturing_streams[index] == stream)
            known.capturing_streams[index] = known.capturing_streams[--known.capture_count];
    drop_lock(&known.busy);
}

/* An event for the whole context is the one way to ask without waiting. It needs driver 555. */
static bool becomes_idle(CUcontext context, uint64_t deadline_ns) {
    if (OWN_CALL(cuCtxPushCurrent_v2, context))
        return false;
    CUevent event;
    CUresult result = OWN_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    if (!result) {
        result = OWN_CALL(cuCtxRecordEvent, context, event);
        if (!result)
            while ((result = OWN_CALL(cuEventQuery, event)) == CUDA_ERROR_NOT_READY &&
                   now_ns() < deadline_ns)
                pause_ns(POLL_NS);
        (void)OWN_CALL(cuEventDestroy_v2, event);
    }
    (void)OWN_CALL(cuCtxPopCurrent_v2, &context);
    return !result;
}

bool are_contexts_idle(uint64_t deadline_ns) {
    struct context contexts[MOST_CONTEXTS];
    take_lock(&known.busy);
    unsigned count = known.context_count;
    memcpy(contexts, known.contexts, count * sizeof *contexts);
    bool is_idle = !known.has_lost_count;
    bool is_capturing = known.capture_count;
    bool is_early = now_ns() < known.unseen_captures_end_ns;
    drop_lock(&known.busy);
    /* All of them, since a mapping may also be in the address space of a peer device. */
    for (const struct context *each = contexts; is_idle && each < contexts + count; each++) {
        /* Recording that event would spoil a capture. */
        bool may_ask = !is_capturing && !(is_early && each->hides_captures);
        is_idle =
            each->idle_mark == queue_mark() || (may_ask && becomes_idle(each->handle, deadline_ns));
    }
    return is_idle;
}
