/* Device, managed and host allocations, and host registrations. */
#include "driver.h"

#include <sys/mman.h>

#define ALIGNMENT 512
#define LARGEST_SHARING_BYTES (GRANULE_BYTES - ALIGNMENT)

/* The lowest free addresses in a block that small allocations share, or 0. */
static CUdeviceptr find_room(const struct span *span, uint64_t size_bytes) {
    CUdeviceptr start = span->base;
    bool is_taken[GRANULE_BYTES / ALIGNMENT] = {0};
    for (const struct range *range = ranges; range; range = range->next)
        for (uint64_t at = 0; range->span == span && at < range->size_bytes; at += ALIGNMENT)
            is_taken[(range->address - span->base + at) / ALIGNMENT] = true;
    for (uint64_t end = ALIGNMENT; end <= GRANULE_BYTES; end += ALIGNMENT) {
        if (is_taken[(end / ALIGNMENT) - 1])
            start = span->base + end;
        else if (span->base + end - start >= size_bytes)
            return start;
    }
    return 0;
}

static struct range *add_to_shared_span(CUcontext context, uint64_t size_bytes) {
    for (struct range *range = ranges; range; range = range->next) {
        if (range->kind != RANGE_DEVICE || range->context != context ||
            range->size_bytes > LARGEST_SHARING_BYTES ||
            range->span->smallest_refused <= size_bytes)
            continue;
        CUdeviceptr address = find_room(range->span, size_bytes);
        if (address)
            return add_range(RANGE_DEVICE, address, size_bytes, range->span);
        range->span->smallest_refused = size_bytes;
    }
    return NULL;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    ENTER_WITH_CONTEXT();
    REQUIRE(address && size, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(size <= DEVICE_BYTES, CUDA_ERROR_OUT_OF_MEMORY);
    struct range *range = size <= LARGEST_SHARING_BYTES ? add_to_shared_span(context, size) : NULL;
    range = range ? range : add_backed_range(RANGE_DEVICE, size);
    REQUIRE(range, CUDA_ERROR_OUT_OF_MEMORY);
    *address = range->address;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                            unsigned element_size) {
    REQUIRE(pitch && (element_size == 4 || element_size == 8 || element_size == 16),
            CUDA_ERROR_INVALID_VALUE);
    *pitch = round_up(width, ALIGNMENT);
    return cuMemAlloc_v2(address, *pitch * height);
}

/* Managed memory takes none of the device until a kernel touches it, which never happens here. */
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    ENTER_WITH_CONTEXT();
    REQUIRE(address && size && flags, CUDA_ERROR_INVALID_VALUE);
    struct span *span = create_span(round_up(size, GRANULE_BYTES), 0, PROT_READ | PROT_WRITE);
    REQUIRE(span, CUDA_ERROR_OUT_OF_MEMORY);
    *address = add_range(RANGE_MANAGED, span->base, size, span)->address;
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER();
    if (!address)
        return CUDA_SUCCESS;
    struct range *range = find_range(address);
    REQUIRE(range && range->address == address, CUDA_ERROR_INVALID_VALUE);
    if (range->kind == RANGE_POOL) {
        return_to_pool(range);
        trim_pools();
        return CUDA_SUCCESS;
    }
    REQUIRE(range->kind == RANGE_DEVICE || range->kind == RANGE_MANAGED, CUDA_ERROR_INVALID_VALUE);
    wait_for_queue(range->context);
    range->span->smallest_refused = UINT64_MAX;
    remove_range(range);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocHost_v2(void **address, size_t size) {
    ENTER_WITH_CONTEXT();
    REQUIRE(address && size, CUDA_ERROR_INVALID_VALUE);
    struct span *span = create_span(round_up(size, 4096), 0, PROT_READ | PROT_WRITE);
    REQUIRE(span, CUDA_ERROR_OUT_OF_MEMORY);
    *address = (void *)add_range(RANGE_HOST, span->base, size, span)->address;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    (void)flags;
    return cuMemAllocHost_v2(address, size);
}

CUresult cuMemFreeHost(void *address) {
    ENTER();
    struct range *range = find_range((CUdeviceptr)address);
    REQUIRE(range && range->kind == RANGE_HOST && range->address == (CUdeviceptr)address,
            CUDA_ERROR_INVALID_VALUE);
    remove_range(range);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER_WITH_CONTEXT();
    *total_bytes = DEVICE_BYTES;
    *free_bytes = DEVICE_BYTES - used_bytes(machine_device(context->device));
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags) {
    (void)flags;
    ENTER_WITH_CONTEXT();
    CUdeviceptr start = (CUdeviceptr)address;
    REQUIRE(address && size, CUDA_ERROR_INVALID_VALUE);
    for (struct range *range = ranges; range; range = range->next)
        if (range->address < start + size && start < range->address + range->size_bytes)
            return range->kind == RANGE_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                                   : CUDA_ERROR_INVALID_VALUE;
    add_range(RANGE_REGISTERED, start, size, NULL);
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *address, size_t size, unsigned flags) {
    return cuMemHostRegister_v2(address, size, flags);
}

CUresult cuMemHostUnregister(void *address) {
    ENTER_WITH_CONTEXT();
    struct range *range = find_range((CUdeviceptr)address);
    REQUIRE(range && range->kind == RANGE_REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
    REQUIRE(range->address == (CUdeviceptr)address, CUDA_ERROR_INVALID_VALUE);
    remove_range(range);
    return CUDA_SUCCESS;
}
