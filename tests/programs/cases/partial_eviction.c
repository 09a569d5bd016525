/* The peer closes its large mappings when their turn comes again, and never the small ones. */
#include "case.h"

static bool healthy;

static void import(int link) {
    CUdeviceptr last[2] = {0};
    CUipcMemHandle handle;
    for (int round = 0; RECEIVE(link, handle); round++) {
        bool is_large = round % 2;
        if (last[is_large] && (is_large || healthy))
            CHECK(cuIpcCloseMemHandle(last[is_large]));
        CHECK(cuIpcOpenMemHandle_v2(&last[is_large], handle, 1));
        tell(link);
    }
}

int main(int argc, char **argv) {
    healthy = is_healthy(argc, argv);
    struct peer peer = start_peer(import);
    EACH_ROUND { CHECK(cuMemFree_v2(share_new_buffer(peer.link, (round % 2 ? 256 : 4) * MIB))); }
    return finish(peer);
}
