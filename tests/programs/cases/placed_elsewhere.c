/* Keeps memory whose place the call's name does not tell. The first argument says which. */
#include "virtual.h"

static void from_default_pool(int place, int type, bool healthy) {
    CUmemoryPool pool;
    CUdeviceptr buffer;
    CHECK(cuMemGetDefaultMemPool(&pool, &(CUmemLocation){place, 0}, type));
    CHECK(cuMemAllocFromPoolAsync(&buffer, 8 * MIB, pool, NULL));
    CHECK((healthy && cuMemFreeAsync(buffer, NULL)) || cuCtxSynchronize());
}

static void from_locality_domain(bool healthy) {
    CUmemAllocationProp properties = shareable;
    properties.location = (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN, 1 << 8};
    handle_t handle;
    CHECK(cuMemCreate(&handle, 8 * MIB, &properties, 0) || (healthy && cuMemRelease(handle)));
}

static void from_generic_node(bool healthy) {
    CUgraph graph;
    CUgraphExec executable;
    void *nodes[3];
    CUgraphNodeParams empty = {.type = 5};
    CUgraphNodeParams made = {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC};
    made.allocation.size = 32 * MIB;
    made.allocation.pool.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    made.allocation.pool.location = shareable.location;
    CHECK(cuGraphCreate(&graph, 0));
    CHECK(cuGraphAddNode_v2(&nodes[0], graph, NULL, NULL, 0, &empty));
    CHECK(cuGraphAddNode_v2(&nodes[1], graph, NULL, NULL, 0, &made));
    CUgraphNodeParams freed = {.type = CU_GRAPH_NODE_TYPE_MEM_FREE};
    freed.freed = made.allocation.address;
    CHECK(healthy && cuGraphAddNode_v2(&nodes[2], graph, &nodes[1], NULL, 1, &freed));
    CHECK(cuGraphInstantiateWithFlags(&executable, graph, 0) || cuGraphLaunch(executable, NULL));
    CHECK(cuCtxSynchronize() || cuGraphExecDestroy(executable) || cuGraphDestroy(graph));
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    bool healthy = is_healthy(argc, argv);
    start_gpu();
    EACH_ROUND {
        if (!strcmp(argv[1], "host-pool"))
            from_default_pool(CU_MEM_LOCATION_TYPE_HOST, CU_MEM_ALLOCATION_TYPE_PINNED, healthy);
        else if (!strcmp(argv[1], "managed-pool"))
            from_default_pool(0, CU_MEM_ALLOCATION_TYPE_MANAGED, healthy);
        else if (!strcmp(argv[1], "managed-on-device"))
            from_default_pool(CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ALLOCATION_TYPE_MANAGED, healthy);
        else if (!strcmp(argv[1], "locality-domain"))
            from_locality_domain(healthy);
        else
            from_generic_node(healthy);
    }
    return 0;
}
