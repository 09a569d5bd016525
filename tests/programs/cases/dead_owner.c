/* A server imports a client's pool. The client is killed, and the server goes on. */
#include "case.h"

static void client(int link) {
    share_new_buffer(link, 256 * MIB);
    pause();
}

int main(int argc, char **argv) {
    struct peer peer = start_peer(client);
    CUipcMemHandle handle;
    CUdeviceptr pool;
    EXPECT(RECEIVE(peer.link, handle));
    CHECK(cuIpcOpenMemHandle_v2(&pool, handle, 1)); /* open */
    tell(peer.link);
    pause_ms(50);
    kill(peer.pid, SIGKILL);
    finish(peer);
    if (is_healthy(argc, argv))
        CHECK(cuIpcCloseMemHandle(pool));
    work();
    work();
    return 0;
}
