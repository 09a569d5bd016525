#include "cuda/pools.h"

#include "core/calls.h"
#include "core/system.h"
#include "core/work.h"
#include "cuda/driver.h"
#include "cuda/driver_queries.h"

#define RECENT_NS 50000 /* less than it takes a pool to give memory back */

void note_graph_node(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    record->flags |= FLAG_IN_GRAPH;
    STORE(has_graph_memory, true);
    STORE(dispatches_graph_launches, true);
}

void note_capture(word stream, bool is_per_thread, struct record *record) {
    int status = 0;
    CUgraph graph = NULL;
    CUstream asked = !stream && is_per_thread ? CU_STREAM_PER_THREAD : (CUstream)stream;
    /* The legacy stream cannot be captured. */
    if (asked &&
        QUERY_DRIVER(cuStreamGetCaptureInfo_v2, asked, &status, NULL, &graph, NULL, NULL) &&
        status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        record->related = (word)graph;
        note_graph_node(NULL, record);
    }
}

__attribute__((noinline)) static word reserve_of(CUmemoryPool pool) {
    word bytes = 0;
    (void)QUERY_BESIDE_CAPTURE(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                               &bytes);
    return bytes;
}

/* A managed pool that prefers a device takes its memory there at once, as any other does. */
RARE static uint8_t flags_of_managed(const struct record *record) {
    int device = -1;
    (void)QUERY_BESIDE_CAPTURE(cuMemRangeGetAttribute, &device, sizeof device,
                               CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, record->handle,
                               record->size);
    return device < 0 ? FLAG_MANAGED : 0;
}

static void note_pools_reserve(struct record *record) {
    /* Addresses that a pool gave out a moment ago are still its own, and need no more reserve. */
    static __thread struct {
        word start, end, until_ns, reserve;
        CUmemoryPool pool;
        CUdevice device;
        uint8_t flags;
    } recent;
    word end = record->handle + record->size;
    if (record->exit_ns < recent.until_ns && record->handle >= recent.start && end <= recent.end) {
        record->related = (word)recent.pool;
        record->reserved_bytes = recent.reserve;
        record->flags |= recent.flags;
        note_device(recent.device, record);
        return;
    }
    CUmemoryPool pool = NULL;
    CUdevice device = -1;
    unsigned type = 0;
    unsigned is_managed = 0;
    int attributes[] = {CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                        CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED};
    void *values[] = {(void *)&pool, &device, &type, &is_managed};
    if (QUERY_DRIVER(cuPointerGetAttributes, COUNT_OF(values), attributes, values,
                     record->handle) &&
        pool) {
        /* A default pool is made by no traced call, and need not be the device's. */
        recent.flags = type == CU_MEMORYTYPE_HOST ? FLAG_ON_HOST : 0;
        if (is_managed)
            recent.flags = flags_of_managed(record);
        record->flags |= recent.flags;
        record->related = (word)pool;
        record->reserved_bytes = reserve_of(pool);
        note_device(device, record);
        bool is_adjacent = record->exit_ns < recent.until_ns && pool == recent.pool &&
                           record->handle <= recent.end && end >= recent.start;
        if (!is_adjacent)
            recent.until_ns = record->exit_ns + RECENT_NS;
        recent.start = is_adjacent && recent.start < record->handle ? recent.start : record->handle;
        recent.end = is_adjacent && recent.end > end ? recent.end : end;
        recent.reserve = record->reserved_bytes;
        recent.pool = pool;
        recent.device = device;
    }
}

HOT_CODE void note_pool(const struct invocation *invocation, struct record *record) {
    note_free_memory(invocation, record);
    if (!record->result && !(record->flags & FLAG_IN_GRAPH))
        note_pools_reserve(record);
    /* Without a pool there is no reserve, and the device is the context's. */
    if (record->result || (record->device == NO_DEVICE && !(record->flags & FLAG_ON_HOST))) {
        note_current_context(record);
        record->reserved_bytes = 0;
    }
}

void note_pool_location(const struct invocation *invocation, struct record *record) {
    const CUmemPoolProps *properties = (const void *)argument(invocation, 1);
    record->reserved_bytes = 0;
    if (record->result)
        return;
    note_place(properties->location, record);
    if (properties->type == CU_MEM_ALLOCATION_TYPE_MANAGED &&
        properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
        record->flags |= FLAG_MANAGED;
}

void note_trimmed_pool(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    record->reserved_bytes = record->result ? 0 : reserve_of((CUmemoryPool)record->handle);
}

static void note_allocation(const CUDA_MEM_ALLOC_NODE_PARAMS *parameters, struct record *record) {
    record->handle = parameters->address;
    record->size = parameters->size;
    note_place(parameters->pool.location, record);
    note_graph_node(NULL, record);
}

void note_allocation_node(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        note_allocation((const void *)argument(invocation, 4), record);
}

/* One call adds nodes of every type. Most hold no memory, and a free counts as the older call. */
static void note_node(const CUgraphNodeParams *node, struct record *record) {
    int type = record->result ? -1 : node->type;
    if (type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
        note_allocation(&node->allocation, record);
    } else if (type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
        record->call = ROW_cuGraphAddMemFreeNode + 1;
        record->handle = node->freed;
        note_graph_node(NULL, record);
    } else {
        record->call = 0;
    }
}

void note_first_generic_node(const struct invocation *invocation, struct record *record) {
    note_node((const void *)argument(invocation, 4), record);
}

void note_generic_node(const struct invocation *invocation, struct record *record) {
    note_node((const void *)argument(invocation, 5), record);
}

void note_graph_reserve(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    word bytes = 0;
    (void)QUERY_BESIDE_CAPTURE(cuDeviceGetGraphMemAttribute, record->device,
                               CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
    record->reserved_bytes = bytes;
}

void note_trimmed_graphs(const struct invocation *invocation, struct record *record) {
    note_device((CUdevice)argument(invocation, 0), record);
    note_graph_reserve(invocation, record);
}
