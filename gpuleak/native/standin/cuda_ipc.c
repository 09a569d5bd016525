#include "driver.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* It names a place in a block, so it comes back if a small allocation takes a freed one's. */
struct handle {
    uint64_t block, pid, size_bytes, block_bytes, offset, unused[3];
};
_Static_assert(sizeof(struct handle) == sizeof(CUipcMemHandle), "a handle is 64 bytes");

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    ENTER_WITH_CONTEXT();
    const struct range *range = find_range(address);
    REQUIRE(handle && range && range->kind == RANGE_DEVICE, CUDA_ERROR_INVALID_VALUE);
    const struct span *span = range->span;
    struct handle fields = {.pid = getpid(),
                            .size_bytes = range->size_bytes,
                            .block = span->block,
                            .block_bytes = span->size_bytes,
                            .offset = range->address - span->base};
    memcpy(handle, &fields, sizeof fields);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    (void)flags;
    ENTER_WITH_CONTEXT();
    struct handle fields;
    memcpy(&fields, &handle, sizeof fields);
    REQUIRE(fields.pid != (uint64_t)getpid(), CUDA_ERROR_INVALID_CONTEXT);
    struct span *span = NULL;
    for (struct range *range = ranges; range; range = range->next) {
        if (range->kind != RANGE_IMPORT || range->span->block != fields.block)
            continue;
        span = range->span;
        if (range->address == span->base + fields.offset) {
            range->opens++;
            *address = range->address;
            return CUDA_SUCCESS;
        }
    }
    if (!span) {
        REQUIRE(hold_block(fields.block, true), CUDA_ERROR_INVALID_VALUE);
        span = last_closed && reserve_exactly(last_closed, fields.block_bytes)
                   ? span_at(last_closed, fields.block_bytes, fields.block)
                   : create_span(fields.block_bytes, fields.block, PROT_NONE);
        if (!span) {
            drop_block(fields.block, false);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        span->is_imported = true;
    }
    *address = span->base + fields.offset;
    add_range(RANGE_IMPORT, *address, fields.size_bytes, span);
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    return cuIpcOpenMemHandle_v2(address, handle, flags);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    ENTER_WITH_CONTEXT();
    struct range *range = find_range(address);
    REQUIRE(range && range->kind == RANGE_IMPORT, CUDA_ERROR_INVALID_VALUE);
    wait_for_queue(range->context);
    if (!--range->opens)
        remove_range(range);
    return CUDA_SUCCESS;
}
