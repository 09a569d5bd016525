/* Capture and graphs, as far as they allocate and free. */
#include "driver.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MOST_NODES 256
#define AUTO_FREE_ON_LAUNCH 1

struct CUgraph_st {
    unsigned count;
    bool frees_on_launch;
    struct node {
        CUdeviceptr address;
        uint64_t size_bytes; /* 0 for a free */
        CUdevice device;
    } nodes[MOST_NODES];
};

CUgraph capture_of(CUstream stream) {
    return stream > CU_STREAM_PER_THREAD ? stream->capture : NULL;
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
    REQUIRE(graph && !flags, CUDA_ERROR_INVALID_VALUE);
    *graph = allocate_zeroed(sizeof **graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    free(graph);
    return graph ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return cuGraphDestroy(executable); }

CUresult cuStreamBeginCapture_v2(CUstream stream, int mode) {
    (void)mode;
    ENTER_WITH_CONTEXT();
    REQUIRE(stream > CU_STREAM_PER_THREAD && !stream->capture, CUDA_ERROR_NOT_SUPPORTED);
    context->captures++;
    stream->spoiled_before = context->spoiled_captures;
    return cuGraphCreate(&stream->capture, 0);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    ENTER_WITH_CONTEXT();
    REQUIRE(graph && capture_of(stream), CUDA_ERROR_INVALID_VALUE);
    *graph = stream->capture;
    stream->capture = NULL;
    context->captures--;
    if (stream->spoiled_before == context->spoiled_captures)
        return CUDA_SUCCESS;
    free(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamGetCaptureInfo_v2(CUstream stream, int *status, uint64_t *id, CUgraph *graph,
                                   void *dependencies, size_t *count) {
    REQUIRE(status && !dependencies && !count, CUDA_ERROR_NOT_SUPPORTED);
    *status = capture_of(stream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : 0;
    if (id)
        *id = (uint64_t)capture_of(stream);
    if (graph)
        *graph = capture_of(stream);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(int *mode) {
    static __thread int current;
    int former = current;
    current = *mode;
    *mode = former;
    return CUDA_SUCCESS;
}

static CUresult add_node(void **handle, CUgraph graph, struct node node) {
    REQUIRE(graph && node.address && graph->count < MOST_NODES, CUDA_ERROR_INVALID_VALUE);
    if (handle)
        *handle = &graph->nodes[graph->count];
    graph->nodes[graph->count++] = node;
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemAllocNode(void **node, CUgraph graph, void *dependencies, size_t count,
                                CUDA_MEM_ALLOC_NODE_PARAMS *parameters) {
    (void)dependencies, (void)count;
    ENTER();
    REQUIRE(parameters && parameters->size, CUDA_ERROR_INVALID_VALUE);
    REQUIRE_DEVICE(parameters->pool.location.id);
    parameters->address = reserve_addresses(round_up(parameters->size, 4096), PROT_NONE);
    return add_node(
        node, graph,
        (struct node){parameters->address, parameters->size, parameters->pool.location.id});
}

CUresult cuGraphAddMemFreeNode(void **node, CUgraph graph, void *dependencies, size_t count,
                               CUdeviceptr address) {
    (void)dependencies, (void)count;
    return add_node(node, graph, (struct node){.address = address});
}

CUresult cuGraphAddNode_v2(void **node, CUgraph graph, void *dependencies, void *edges,
                           size_t count, CUgraphNodeParams *parameters) {
    (void)edges;
    REQUIRE(graph && parameters, CUDA_ERROR_INVALID_VALUE);
    if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
        return cuGraphAddMemAllocNode(node, graph, dependencies, count, &parameters->allocation);
    if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_FREE)
        return cuGraphAddMemFreeNode(node, graph, dependencies, count, parameters->freed);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, uint64_t flags) {
    REQUIRE(graph && !cuGraphCreate(executable, 0), CUDA_ERROR_INVALID_VALUE);
    **executable = *graph;
    (*executable)->frees_on_launch = flags & AUTO_FREE_ON_LAUNCH;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    (void)stream;
    ENTER_WITH_CONTEXT();
    REQUIRE(executable, CUDA_ERROR_INVALID_VALUE);
    CUresult result = CUDA_SUCCESS;
    uint64_t chunk_room_bytes = 0;
    for (unsigned index = 0; !result && index < executable->count; index++) {
        const struct node *node = &executable->nodes[index];
        bool exists = find_range(node->address);
        REQUIRE(!exists || !node->size_bytes || executable->frees_on_launch,
                CUDA_ERROR_INVALID_VALUE);
        if (exists)
            result = cuMemFree_v2(node->address);
        if (!node->size_bytes)
            continue;
        /* One graph's allocations share chunks, and no other graph's join them. */
        uint64_t short_bytes =
            node->size_bytes > chunk_room_bytes ? node->size_bytes - chunk_room_bytes : 0;
        uint64_t charged_bytes = round_up(short_bytes, POOL_CHUNK_BYTES);
        chunk_room_bytes += charged_bytes - node->size_bytes;
        result = take_from_pool(graph_pool(node->device), node->address, node->size_bytes,
                                charged_bytes);
    }
    return result;
}

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, int attribute, void *value) {
    ENTER();
    REQUIRE_DEVICE(device);
    bool is_reserve = attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT;
    return cuMemPoolGetAttribute(graph_pool(device),
                                 is_reserve ? CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT
                                            : CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                                 value);
}

CUresult cuDeviceGraphMemTrim(CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    return cuMemPoolTrimTo(graph_pool(device), 0);
}
