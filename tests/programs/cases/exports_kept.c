/* The owner never frees what it exports. The peer keeps it, never opens it, or closes it. */
#include "case.h"

static const char *mode;

static void import(int link) {
    CUipcMemHandle handle;
    if (strcmp(mode, "unopened") != 0)
        cache_mappings(link, strcmp(mode, "mapped") ? 0 : ROUNDS);
    while (RECEIVE(link, handle))
        tell(link);
}

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    mode = argv[1];
    struct peer peer = start_peer(import);
    EACH_ROUND {
        CUdeviceptr buffer = share_new_buffer(peer.link, 8 * MIB);
        if (is_healthy(argc, argv))
            CHECK(cuMemFree_v2(buffer));
    }
    return finish(peer);
}
