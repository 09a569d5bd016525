/* What only AMD's runtime does. The first argument says which. */
#include "case.h"
#include "hsa_abi.h"

int allocate_behind_ucx(hsa_amd_memory_pool_t pool, size_t size, void **address);

static void keep_every_other(int link) {
    CUipcMemHandle handle;
    CUdeviceptr mapping;
    for (int round = 0; RECEIVE(link, handle); round++) {
        CHECK(cuIpcOpenMemHandle_v2(&mapping, handle, 1));
        if (round % 2)
            CHECK(cuIpcCloseMemHandle(mapping));
        tell(link);
    }
}

static int repeat_one_handle(void) {
    struct peer peer = start_peer(keep_every_other);
    CUipcMemHandle before = {0};
    int repeat_count = 0;
    EACH_ROUND {
        CUdeviceptr buffer = share_new_buffer(peer.link, 8 * MIB);
        CUipcMemHandle handle;
        CHECK(cuIpcGetMemHandle(&handle, buffer));
        repeat_count += !memcmp(&before, &handle, sizeof handle);
        before = handle;
        if (round % 2)
            CHECK(cuMemFree_v2(buffer)); /* closed */
        else
            CHECK(cuMemFree_v2(buffer)); /* kept */
    }
    /* Each new segment of the hook's journal may take the freed address. */
    EXPECT(repeat_count >= ROUNDS - 5);
    return finish(peer);
}

static void keep_all(int link) { cache_mappings(link, ROUNDS); }

/* Two of these do not fit on the device. */
static int fill_the_device(void) {
    struct peer peer = start_peer(keep_all);
    for (int round = 0; round < 8; round++)
        CHECK(cuMemFree_v2(share_new_buffer(peer.link, (50000 + (2 * round)) * MIB)));
    return finish(peer);
}

static hsa_status_t take_last(uint64_t handle, void *into) { return *(uint64_t *)into = handle, 0; }
static hsa_status_t take_first(uint64_t handle, void *into) { return !take_last(handle, into); }

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    if (!strcmp(argv[1], "repeat"))
        return repeat_one_handle();
    if (!strcmp(argv[1], "fill"))
        return fill_the_device();
    if (!strcmp(argv[1], "probe"))
        return hsa_init() || hsa_shut_down();
    hsa_agent_t agent;
    hsa_amd_memory_pool_t pool;
    start_gpu();
    hsa_iterate_agents(take_last, &agent);
    hsa_amd_agent_iterate_memory_pools(agent, take_first, &pool);
    EACH_ROUND {
        void *buffer;
        CHECK(allocate_behind_ucx(pool, 8 * MIB, &buffer)); /* allocate */
        /* Only the last of these frees anything. */
        CHECK(hsa_init() || hsa_shut_down());
    }
    return hsa_shut_down();
}
