/* Streams, events, arrays, textures and modules. */
#include "driver.h"

#include <stdlib.h>
#include <string.h>

#define STREAM_BYTES (546 * MIB / 1000)

static CUresult create_object(void **handle, uint64_t size_bytes) {
    ENTER_WITH_CONTEXT();
    REQUIRE(handle, CUDA_ERROR_INVALID_VALUE);
    const struct range *range = add_backed_range(RANGE_OBJECT, size_bytes);
    REQUIRE(range, CUDA_ERROR_OUT_OF_MEMORY);
    *handle = (void *)range->address;
    return CUDA_SUCCESS;
}

static CUresult destroy_object(void *handle) {
    ENTER();
    struct range *range = find_range((CUdeviceptr)handle);
    REQUIRE(range && range->kind == RANGE_OBJECT, CUDA_ERROR_INVALID_HANDLE);
    remove_range(range);
    return CUDA_SUCCESS;
}

/* A stream's memory serves the next stream, and returns only with the context. */
CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    (void)flags;
    ENTER_WITH_CONTEXT();
    REQUIRE(stream, CUDA_ERROR_INVALID_VALUE);
    if (context->streams == context->most_streams) {
        uint64_t had = round_up(context->most_streams * STREAM_BYTES, GRANULE_BYTES);
        uint64_t needs = round_up((context->most_streams + 1) * STREAM_BYTES, GRANULE_BYTES);
        REQUIRE(needs == had || add_backed_range(RANGE_OBJECT, needs - had),
                CUDA_ERROR_OUT_OF_MEMORY);
        context->most_streams++;
    }
    context->streams++;
    *stream = allocate_zeroed(sizeof **stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    (void)priority;
    return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
    ENTER_WITH_CONTEXT();
    REQUIRE(stream > CU_STREAM_PER_THREAD, CUDA_ERROR_INVALID_HANDLE);
    context->streams -= context->streams > 0;
    free(stream);
    return CUDA_SUCCESS;
}

/* Events take no lock and no device memory, so that benchmarks measure the hook. */
CUresult cuEventCreate(CUevent *event, unsigned flags) {
    (void)flags;
    REQUIRE(current_context(), CUDA_ERROR_INVALID_CONTEXT);
    CUcontext *recorded_context = malloc(sizeof(CUcontext));
    REQUIRE(recorded_context, CUDA_ERROR_OUT_OF_MEMORY);
    *recorded_context = NULL;
    *event = (void *)recorded_context;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent event) {
    free(event);
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuIpcGetEventHandle(CUipcMemHandle *handle, CUevent event) {
    REQUIRE(handle && event, CUDA_ERROR_INVALID_VALUE);
    memset(handle, 'e', sizeof *handle);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenEventHandle(CUevent *event, CUipcMemHandle handle) {
    REQUIRE(handle.reserved[0] == 'e' && handle.reserved[63] == 'e', CUDA_ERROR_INVALID_VALUE);
    return cuEventCreate(event, 0);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *descriptor) {
    REQUIRE(descriptor && descriptor->width, CUDA_ERROR_INVALID_VALUE);
    /* The low bits of the integer formats give their width; 0x10 is half and 0x20 float. */
    static const unsigned widths[] = {4, 1, 2, 4};
    unsigned channel_bytes = descriptor->format == 0x10 ? 2 : widths[descriptor->format & 3];
    uint64_t rows = descriptor->height ? descriptor->height : 1;
    return create_object(array, descriptor->width * rows * descriptor->channels * channel_bytes);
}

CUresult cuArrayDestroy(CUarray array) { return destroy_object(array); }

CUresult cuDeviceGetDevResource(CUdevice device, void *resource, int type) {
    REQUIRE_DEVICE(device);
    return resource && type ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDevResourceGenerateDesc(void **description, void *resources, unsigned count) {
    REQUIRE(description && resources && count, CUDA_ERROR_INVALID_VALUE);
    *description = resources;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(void **green, void *description, CUdevice device, unsigned flags) {
    REQUIRE_DEVICE(device);
    return description && flags ? create_object(green, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGreenCtxDestroy(void *green) { return destroy_object(green); }

CUresult cuGreenCtxStreamCreate(CUstream *stream, void *green, unsigned flags, int priority) {
    return green ? cuStreamCreateWithPriority(stream, flags, priority) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuImportExternalMemory(void **memory, const void *description) {
    return description ? create_object(memory, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDestroyExternalMemory(void *memory) { return destroy_object(memory); }

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return image ? create_object(module, 0) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuModuleUnload(CUmodule module) { return destroy_object(module); }

CUresult cuTexObjectCreate(CUtexObject *texture, const void *resource, const void *sampling,
                           const void *view) {
    (void)view;
    REQUIRE(texture && resource && sampling, CUDA_ERROR_INVALID_VALUE);
    void *handle = NULL;
    CUresult result = create_object(&handle, 0);
    *texture = (CUtexObject)handle;
    return result;
}

CUresult cuTexObjectDestroy(CUtexObject texture) { return destroy_object((void *)texture); }
