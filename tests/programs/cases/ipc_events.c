/* A peer opens an IPC event each round and never destroys it. */
#include "case.h"

static bool healthy;

static void import(int link) {
    CUipcMemHandle handle;
    CUevent event;
    while (RECEIVE(link, handle)) {
        CHECK(cuIpcOpenEventHandle(&event, handle)); /* open */
        if (healthy)
            CHECK(cuEventDestroy_v2(event));
        tell(link);
    }
}

int main(int argc, char **argv) {
    healthy = is_healthy(argc, argv);
    struct peer peer = start_peer(import);
    EACH_ROUND {
        CUipcMemHandle handle;
        CUevent event;
        CHECK(cuEventCreate(&event, 6));
        CHECK(cuIpcGetEventHandle(&handle, event));
        SEND(peer.link, handle);
        await(peer.link);
        CHECK(cuEventDestroy_v2(event));
    }
    return finish(peer);
}
