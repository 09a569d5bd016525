#include "reclaim/own_calls.h"

#include "core/system.h"

int begin_own_call(void) {
    int mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    is_own_call = true;
    return QUERY_DRIVER(cuThreadExchangeStreamCaptureMode, &mode) ? mode : -1;
}

void end_own_call(int mode_before) {
    if (mode_before >= 0)
        (void)QUERY_DRIVER(cuThreadExchangeStreamCaptureMode, &mode_before);
    is_own_call = false;
}

bool describe_pointer(word address, struct pointer *found) {
    int names[] = {
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
        CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
    };
    void *values[] = {(void *)&found->context, &found->start,       &found->size,
                      &found->block_start,     &found->block_bytes, &found->block_id,
                      &found->is_exportable};
    *found = (struct pointer){0};
    return QUERY_DRIVER(cuPointerGetAttributes, COUNT_OF(names), names, values, address) &&
           found->context && found->block_bytes;
}

bool reserve_range(word start, word size) {
    CUdeviceptr reserved;
    if (OWN_CALL(cuMemAddressReserve, &reserved, size, 0, start, 0))
        return false;
    if (reserved != start)
        free_range(reserved, size);
    return reserved == start;
}

void free_range(word start, word size) { (void)OWN_CALL(cuMemAddressFree, start, size); }
