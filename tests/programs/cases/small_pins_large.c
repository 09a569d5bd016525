/* Each round two 4 KiB buffers of one block are imported and freed. */
#include "case.h"

static int capacity;

static void import(int link) { cache_mappings(link, capacity); }

int main(int argc, char **argv) {
    capacity = is_healthy(argc, argv) ? 0 : 2 * ROUNDS;
    struct peer peer = start_peer(import);
    EACH_ROUND {
        CUdeviceptr pair[] = {share_new_buffer(peer.link, 4096), share_new_buffer(peer.link, 4096)};
#pragma GCC unroll 1
        for (int index = 0; index < 2; index++)
            CHECK(cuMemFree_v2(pair[index]));
    }
    return finish(peer);
}
