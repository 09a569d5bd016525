/* The process's address ranges, and the questions that a program can ask about them. */
#include "driver.h"

#include <stdlib.h>
#include <sys/mman.h>

struct range *ranges;
CUdeviceptr last_closed;

struct span *create_span(uint64_t size_bytes, block_id block, int protection) {
    CUdeviceptr base = reserve_addresses(size_bytes, protection);
    return base ? span_at(base, size_bytes, block) : NULL;
}

struct span *span_at(CUdeviceptr base, uint64_t size_bytes, block_id block) {
    struct span *span = allocate_zeroed(sizeof *span);
    *span = (struct span){
        .base = base, .size_bytes = size_bytes, .smallest_refused = UINT64_MAX, .block = block};
    return span;
}

struct range *add_range(enum range_kind kind, CUdeviceptr address, uint64_t size_bytes,
                        struct span *span) {
    static uint64_t serial;
    struct range *range = allocate_zeroed(sizeof *range);
    *range = (struct range){.next = ranges,
                            .kind = kind,
                            .address = address,
                            .size_bytes = size_bytes,
                            .serial = ++serial,
                            .context = current_context(),
                            .span = span,
                            .opens = 1};
    if (span)
        span->users++;
    return ranges = range;
}

struct range *add_backed_range(enum range_kind kind, uint64_t size_bytes) {
    uint64_t rounded = round_up(size_bytes, GRANULE_BYTES);
    block_id block = rounded ? create_block(machine_device(current_context()->device), rounded) : 0;
    struct span *span =
        block || !rounded ? create_span(rounded ? rounded : 4096, block, PROT_NONE) : NULL;
    if (span)
        return add_range(kind, span->base, size_bytes ? size_bytes : 1, span);
    drop_block(block, true);
    return NULL;
}

struct range *find_range(CUdeviceptr address) {
    struct range *range = ranges;
    while (range && address - range->address >= range->size_bytes)
        range = range->next;
    return range;
}

void remove_range(struct range *range) {
    struct range **link = &ranges;
    while (*link != range)
        link = &(*link)->next;
    *link = range->next;
    struct span *span = range->span;
    if (span && !--span->users) {
        drop_block(span->block, !span->is_imported);
        last_closed = span->is_imported ? span->base : last_closed;
        munmap((void *)span->base, span->size_bytes);
        free(span);
    }
    free(range);
}

static bool outlives_context(const struct range *range) {
    return range->kind == RANGE_MAPPED || range->kind == RANGE_POOL;
}

void remove_ranges_of(CUcontext context) {
    for (struct range *range = ranges, *next; range; range = next) {
        next = range->next;
        if (range->context == context && !outlives_context(range))
            remove_range(range);
    }
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
    ENTER_WITH_CONTEXT();
    const struct range *range = find_range(address);
    REQUIRE(range, CUDA_ERROR_NOT_FOUND);
    if (base)
        *base = range->address;
    if (size)
        *size = range->size_bytes;
    return CUDA_SUCCESS;
}

/* An unknown address has every attribute zero. */
static CUresult read_attribute(void *value, int attribute, const struct range *range) {
    static const struct range unknown;
    const struct range *shown = range ? range : &unknown;
    bool is_host = shown->kind == RANGE_REGISTERED || memory_of(shown) == RANGE_HOST;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = outlives_context(shown) ? NULL : shown->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = !range ? 0 : CU_MEMORYTYPE_DEVICE - is_host;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = memory_of(shown) == RANGE_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = shown->context ? shown->context->device : 0;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = range && range->kind == RANGE_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = shown->address;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = shown->size_bytes;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = range != NULL;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(uint64_t *)value = shown->serial;
        break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        *(uint64_t *)value = 0;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value = shown->pool;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
        *(size_t *)value = shown->span ? shown->span->size_bytes : shown->size_bytes;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
        *(CUdeviceptr *)value = shown->span ? shown->span->base : shown->address;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
        *(uint64_t *)value = shown->span ? shown->span->block : 0;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, int attribute, CUdeviceptr address) {
    ENTER();
    const struct range *range = find_range(address);
    return range ? read_attribute(value, attribute, range) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned count, int *attributes, void **values,
                                CUdeviceptr address) {
    ENTER();
    CUresult result = CUDA_SUCCESS;
    const struct range *range = find_range(address);
    range = range && range->kind == RANGE_OBJECT ? NULL : range;
    for (unsigned index = 0; !result && index < count; index++)
        result = read_attribute(values[index], attributes[index], range);
    return result;
}
