/* Stream-ordered pools. A pool grows in chunks, and shrinks only when it is trimmed. */
#include "driver.h"

#include <stdlib.h>
#include <sys/mman.h>

struct CUpool_st {
    CUmemoryPool next;
    CUdevice device;
    enum range_kind like; /* what its pointers say that they are */
    bool is_off_device;
    uint64_t used_bytes, threshold_bytes;
    unsigned chunk_count;
    block_id chunks[DEVICE_BYTES / POOL_CHUNK_BYTES];
};

static CUmemoryPool pools, default_pools[DEVICE_COUNT], graph_pools[DEVICE_COUNT];
static CUmemoryPool host_pool, managed_pools[2];

static CUmemoryPool pool_in(CUmemoryPool *slot, CUdevice device) {
    if (!*slot) {
        *slot = allocate_zeroed(sizeof **slot);
        (*slot)->device = device;
        (*slot)->next = pools;
        pools = *slot;
    }
    return *slot;
}

CUmemoryPool graph_pool(CUdevice device) {
    CUmemoryPool pool = pool_in(&graph_pools[device], device);
    pool->threshold_bytes = UINT64_MAX;
    return pool;
}

static void trim(CUmemoryPool pool, uint64_t kept_bytes) {
    kept_bytes = kept_bytes > pool->used_bytes ? kept_bytes : pool->used_bytes;
    while (pool->chunk_count && (pool->chunk_count - 1) * POOL_CHUNK_BYTES >= kept_bytes)
        drop_block(pool->chunks[--pool->chunk_count], true);
}

void trim_pools(void) {
    for (CUmemoryPool pool = pools; pool; pool = pool->next)
        trim(pool, pool->threshold_bytes);
}

CUresult take_from_pool(CUmemoryPool pool, CUdeviceptr address, uint64_t size_bytes,
                        uint64_t charged_bytes) {
    uint64_t reserved_bytes = pool->chunk_count * POOL_CHUNK_BYTES;
    REQUIRE(charged_bytes <= DEVICE_BYTES - pool->used_bytes, CUDA_ERROR_OUT_OF_MEMORY);
    while (pool->chunk_count * POOL_CHUNK_BYTES < pool->used_bytes + charged_bytes) {
        block_id chunk =
            create_block(machine_device(pool->device), pool->is_off_device ? 0 : POOL_CHUNK_BYTES);
        if (!chunk) {
            trim(pool, reserved_bytes);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        pool->chunks[pool->chunk_count++] = chunk;
    }
    pool->used_bytes += charged_bytes;
    struct range *range = add_range(RANGE_POOL, address, size_bytes, NULL);
    range->pool = pool;
    range->charged_bytes = charged_bytes;
    return CUDA_SUCCESS;
}

void return_to_pool(struct range *range) {
    range->pool->used_bytes -= range->charged_bytes;
    /* A graph keeps its addresses for its next launch. */
    if (range->pool != graph_pools[range->pool->device])
        munmap((void *)range->address, round_up(range->size_bytes, 4096));
    remove_range(range);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    *pool = pool_in(&default_pools[device], device);
    return CUDA_SUCCESS;
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *location, int type) {
    ENTER();
    bool is_managed = type == CU_MEM_ALLOCATION_TYPE_MANAGED;
    bool is_off_device = location->type != CU_MEM_LOCATION_TYPE_DEVICE;
    if (!is_managed && !is_off_device)
        return cuDeviceGetDefaultMemPool(pool, location->id);
    *pool = pool_in(is_managed ? &managed_pools[is_off_device] : &host_pool, 0);
    (*pool)->like = is_managed ? RANGE_MANAGED : RANGE_HOST;
    (*pool)->is_off_device = is_off_device;
    return CUDA_SUCCESS;
}

CUresult cuMemRangeGetAttribute(void *value, size_t value_bytes, int attribute, CUdeviceptr address,
                                size_t size) {
    ENTER();
    const struct range *range = size ? find_range(address) : NULL;
    REQUIRE(attribute == CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(range && memory_of(range) == RANGE_MANAGED && value_bytes == sizeof(int),
            CUDA_ERROR_INVALID_VALUE);
    *(int *)value = range->pool && !range->pool->is_off_device ? range->pool->device : -2;
    return CUDA_SUCCESS;
}

enum range_kind memory_of(const struct range *range) {
    return range->pool ? range->pool->like : range->kind;
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties) {
    ENTER();
    REQUIRE(pool && properties, CUDA_ERROR_INVALID_VALUE);
    REQUIRE_DEVICE(properties->location.id);
    *pool = NULL;
    pool_in(pool, properties->location.id);
    return CUDA_SUCCESS;
}

/* What is still in use goes when it is freed. */
CUresult cuMemPoolDestroy(CUmemoryPool pool) {
    ENTER();
    REQUIRE(pool && pool != default_pools[pool->device], CUDA_ERROR_INVALID_VALUE);
    pool->threshold_bytes = 0;
    return cuMemPoolTrimTo(pool, 0);
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept_bytes) {
    ENTER();
    REQUIRE(pool, CUDA_ERROR_INVALID_VALUE);
    trim(pool, kept_bytes);
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool pool, int attribute, void *value) {
    ENTER();
    REQUIRE(pool && value, CUDA_ERROR_INVALID_VALUE);
    if (attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD)
        *(uint64_t *)value = pool->threshold_bytes;
    else if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT)
        *(uint64_t *)value = pool->chunk_count * POOL_CHUNK_BYTES;
    else if (attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT)
        *(uint64_t *)value = pool->used_bytes;
    else
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, int attribute, void *value) {
    ENTER();
    REQUIRE(pool && value, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CUDA_ERROR_NOT_SUPPORTED);
    pool->threshold_bytes = *(uint64_t *)value;
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                                 CUstream stream) {
    ENTER_WITH_CONTEXT();
    REQUIRE(address && size && pool, CUDA_ERROR_INVALID_VALUE);
    if (capture_of(stream)) {
        CUDA_MEM_ALLOC_NODE_PARAMS node = {.pool.location.id = pool->device, .size = size};
        CUresult result = cuGraphAddMemAllocNode(NULL, capture_of(stream), NULL, 0, &node);
        *address = node.address;
        return result;
    }
    *address = reserve_addresses(round_up(size, 4096), PROT_NONE);
    return *address ? take_from_pool(pool, *address, size, size) : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream) {
    ENTER_WITH_CONTEXT();
    CUmemoryPool pool = pool_in(&default_pools[context->device], context->device);
    return cuMemAllocFromPoolAsync(address, size, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER_WITH_CONTEXT();
    if (capture_of(stream))
        return cuGraphAddMemFreeNode(NULL, capture_of(stream), NULL, 0, address);
    struct range *range = find_range(address);
    if (!range || range->kind != RANGE_POOL || range->address != address)
        return cuMemFree_v2(address);
    return_to_pool(range);
    return CUDA_SUCCESS;
}
