#include "cuda/driver.h"
#include "cuda/library.h"
#include "reclaim/contexts.h"
#include "reclaim/own_calls.h"
#include "reclaim/runtime.h"

static word exported_key(const struct invocation *invocation) {
    return handle_key((const void *)argument(invocation, 0));
}

static word opened_key(const struct invocation *invocation) {
    return handle_key(IPC_HANDLE_ARGUMENT(invocation, 1));
}

static bool describe(word address, struct pointer *found) {
    int names[] = {
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
        CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
    };
    word is_exportable = 0;
    void *values[] = {(void *)&found->context, &found->start,    &found->size,  &found->block_start,
                      &found->block_bytes,     &found->block_id, &is_exportable};
    *found = (struct pointer){0};
    if (!QUERY_DRIVER(cuPointerGetAttributes, COUNT_OF(names), names, values, address) ||
        !found->context || !found->block_bytes)
        return false;
    found->context_id = follow_context(found->context);
    found->may_share_block = found->size < library_cuda.granule_bytes;
    /* A plain allocation's free waits for its context. That of a pool's block does not. */
    found->free_waits = is_exportable;
    return true;
}

static void free_range(word start, word size) { (void)OWN_CALL(cuMemAddressFree, start, size); }

static bool reserve_range(word start, word size) {
    CUdeviceptr reserved;
    if (OWN_CALL(cuMemAddressReserve, &reserved, size, 0, start, 0))
        return false;
    if (reserved != start)
        free_range(reserved, size);
    return reserved == start;
}

static bool enter_context(void *context) { return !OWN_CALL(cuCtxPushCurrent_v2, context); }

static void leave_context(void) {
    CUcontext left;
    (void)OWN_CALL(cuCtxPopCurrent_v2, &left);
}

static word close_mapping(word address, word size, word key) {
    (void)size, (void)key;
    return OWN_CALL(cuIpcCloseMemHandle, address);
}

const struct runtime runtime_cuda = {
    .out_of_memory = CUDA_ERROR_OUT_OF_MEMORY,
    .reclaim_row = ROW_reclaim_mapping,
    .has_waiting_frees = true,
    .exported_key = exported_key,
    .opened_key = opened_key,
    .describe = describe,
    .reserve_range = reserve_range,
    .free_range = free_range,
    .enter_context = enter_context,
    .leave_context = leave_context,
    .close = close_mapping,
};
