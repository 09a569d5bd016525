/* A bounded cache holds what a later allocation needs. The twin asks for more than could help. */
#include "case.h"

static void import(int link) { cache_mappings(link, 4); }

int main(int argc, char **argv) {
    struct peer peer = start_peer(import);
    EACH_ROUND { CHECK(cuMemFree_v2(share_new_buffer(peer.link, 64 * MIB))); }
    size_t free_bytes;
    size_t total_bytes;
    CUdeviceptr large;
    CHECK(cuMemGetInfo_v2(&free_bytes, &total_bytes));
    size_t wanted = is_healthy(argc, argv) ? 2 * total_bytes : free_bytes + (128 * MIB);
    EXPECT(cuMemAlloc_v2(&large, wanted) == CUDA_ERROR_OUT_OF_MEMORY); /* fail */
    return finish(peer);
}
