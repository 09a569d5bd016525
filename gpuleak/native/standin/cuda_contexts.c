#include "driver.h"

#define CONTEXT_BYTES (518 * MIB)
#define LIMIT_STACK_SIZE 0
#define RESIDENT_THREADS 270336
#define MOST_PUSHED 16

static struct CUctx_st primaries[DEVICE_COUNT];
static __thread CUcontext pushed[MOST_PUSHED];
static __thread unsigned depth;

CUcontext current_context(void) { return depth ? pushed[depth - 1] : NULL; }

static CUresult activate(CUcontext context, CUdevice device) {
    static uint64_t last_id;
    if (!context->is_active) {
        context->overhead = create_block(machine_device(device), CONTEXT_BYTES);
        context->id = ++last_id;
    }
    REQUIRE(context->overhead, CUDA_ERROR_OUT_OF_MEMORY);
    context->device = device;
    context->is_active = true;
    return CUDA_SUCCESS;
}

static void deactivate(CUcontext context) {
    remove_ranges_of(context);
    drop_block(context->overhead, true);
    drop_block(context->stack_limit, true);
    context->overhead = context->stack_limit = 0;
    context->streams = context->most_streams = 0;
    context->is_active = false;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device) {
    (void)flags;
    ENTER();
    REQUIRE_DEVICE(device);
    /* Never freed, so that a stale handle gives an error and no crash. */
    *context = allocate_zeroed(sizeof **context);
    CUresult result = activate(*context, device);
    return result ? result : cuCtxPushCurrent_v2(*context);
}

CUresult cuCtxCreate_v3(CUcontext *context, void *affinity, int count, unsigned flags,
                        CUdevice device) {
    (void)affinity, (void)count;
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, void *parameters, unsigned flags, CUdevice device) {
    (void)parameters;
    return cuCtxCreate_v2(context, flags, device);
}

CUresult cuCtxDestroy_v2(CUcontext context) {
    ENTER();
    REQUIRE(context && context->is_active, CUDA_ERROR_INVALID_CONTEXT);
    deactivate(context);
    depth -= current_context() == context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED);
    *context = current_context();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER();
    depth -= depth > 0;
    return context ? cuCtxPushCurrent_v2(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER();
    REQUIRE(context && depth < MOST_PUSHED, CUDA_ERROR_INVALID_VALUE);
    pushed[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER();
    REQUIRE(depth, CUDA_ERROR_INVALID_CONTEXT);
    if (context)
        *context = current_context();
    depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    CUcontext context = current_context();
    REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED);
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    *device = context->device;
    return CUDA_SUCCESS;
}

/* Every thread that the device can run gets the stack, above the 1 KiB that a context has. */
CUresult cuCtxSetLimit(int limit, size_t value) {
    ENTER_WITH_CONTEXT();
    if (limit != LIMIT_STACK_SIZE)
        return CUDA_SUCCESS;
    drop_block(context->stack_limit, true);
    uint64_t bytes = value > 1024 ? round_up((value - 1024) * RESIDENT_THREADS, GRANULE_BYTES) : 0;
    context->stack_limit = create_block(machine_device(context->device), bytes);
    return context->stack_limit ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuCtxGetId(CUcontext context, uint64_t *id) {
    ENTER();
    context = context ? context : current_context();
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(context->is_active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    *id = context->id;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    CUresult result = activate(&primaries[device], device);
    primaries[device].retains += !result;
    *context = &primaries[device];
    return result;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    REQUIRE(primaries[device].retains, CUDA_ERROR_INVALID_CONTEXT);
    if (!--primaries[device].retains)
        deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    deactivate(&primaries[device]);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) { return cuDevicePrimaryCtxRelease_v2(device); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return cuDevicePrimaryCtxReset_v2(device); }

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    ENTER();
    REQUIRE_DEVICE(device);
    *flags = 0;
    *active = primaries[device].is_active;
    return CUDA_SUCCESS;
}
