/* The owner frees each buffer; the peer closes its mappings only at shutdown. */
#include "case.h"

static bool healthy;

static void import(int link) {
    CUdeviceptr mappings[ROUNDS];
    CUipcMemHandle handle;
    int count = 0;
    while (RECEIVE(link, handle)) {
        CHECK(cuIpcOpenMemHandle_v2(&mappings[count++], handle, 1)); /* open */
        if (healthy)
            CHECK(cuIpcCloseMemHandle(mappings[--count]));
        tell(link);
    }
    while (count)
        CHECK(cuIpcCloseMemHandle(mappings[--count]));
}

int main(int argc, char **argv) {
    healthy = is_healthy(argc, argv);
    struct peer peer = start_peer(import);
    EACH_ROUND {
        CUdeviceptr buffer = share_new_buffer(peer.link, 8 * MIB);
        CHECK(cuMemFree_v2(buffer)); /* free */
    }
    return finish(peer);
}
