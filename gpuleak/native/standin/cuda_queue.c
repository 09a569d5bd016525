/* Queued work, as far as it can wait, and the calls that wait for it or ask about it. */
#include "driver.h"

#include <stdlib.h>
#include <unistd.h>

#define POLL_US 200

struct wait {
    struct wait *next;
    CUcontext context;
    CUstream stream;
    const uint32_t *place;
    uint32_t value;
};

static struct wait *waits;

void queue_wait(CUcontext context, CUstream stream, const uint32_t *place, uint32_t value) {
    struct wait *wait = allocate_zeroed(sizeof *wait);
    *wait = (struct wait){waits, context, stream, place, value};
    waits = wait;
}

/* Of that stream, or of all if there is none. */
static bool is_busy(CUcontext context, const CUstream *stream) {
    bool has_work = false;
    pthread_mutex_lock(&driver_mutex);
    for (struct wait **link = &waits; *link;) {
        struct wait *wait = *link;
        if (__atomic_load_n(wait->place, __ATOMIC_ACQUIRE) >= wait->value) {
            *link = wait->next;
            free(wait);
        } else {
            has_work |= wait->context == context && (!stream || wait->stream == *stream);
            link = &wait->next;
        }
    }
    pthread_mutex_unlock(&driver_mutex);
    return has_work;
}

void wait_for_queue(CUcontext context) {
    while (is_busy(context, NULL))
        usleep(POLL_US);
}

/* What concerns a whole context fails during a capture, and spoils it. */
static CUresult check_captures(CUcontext context) {
    ENTER();
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    context->spoiled_captures += context->captures > 0;
    return context->captures ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : CUDA_SUCCESS;
}

static CUresult finish_wait(void) {
    ENTER_WITH_CONTEXT();
    trim_pools();
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    CUresult result = check_captures(current_context());
    REQUIRE(!result, result);
    wait_for_queue(current_context());
    return finish_wait();
}

CUresult cuStreamSynchronize(CUstream stream) {
    while (is_busy(current_context(), &stream))
        usleep(POLL_US);
    return finish_wait();
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
    REQUIRE(!has_fault("old-driver"), CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(event, CUDA_ERROR_INVALID_HANDLE);
    *(CUcontext *)event = context;
    return check_captures(context);
}

CUresult cuEventQuery(CUevent event) {
    CUcontext context = event ? *(CUcontext *)event : NULL;
    return context && is_busy(context, NULL) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
