/* Two ranks map each other's pool and exit with it open. The argument says who goes first. */
#include "case.h"

static int lingering_ms[2];
static bool frees_pool;

static void rank(int link, int linger_ms) {
    CUdeviceptr own;
    CUdeviceptr other;
    CUipcMemHandle handle;
    CHECK(cuMemAlloc_v2(&own, 64 * MIB));
    CHECK(cuIpcGetMemHandle(&handle, own));
    SEND(link, handle);
    EXPECT(RECEIVE(link, handle));
    CHECK(cuIpcOpenMemHandle_v2(&other, handle, 1));
    work();
    tell(link);
    await(link);
    pause_ms(linger_ms);
    if (frees_pool)
        CHECK(cuMemFree_v2(own));
}

static void second_rank(int link) { rank(link, lingering_ms[1]); }

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    lingering_ms[!strcmp(argv[1], "parent-first")] = 300;
    frees_pool = !strcmp(argv[2], "free");
    struct peer peer = start_peer(second_rank);
    rank(peer.link, lingering_ms[0]);
    return 0;
}
