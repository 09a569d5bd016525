/* Two small buffers share a block. The peer reads the second after the first is freed. */
#include "case.h"

static void import(int link) {
    CUipcMemHandle handle;
    for (int count = 0; RECEIVE(link, handle); count++) {
        CUdeviceptr mapping;
        CHECK(cuIpcOpenMemHandle_v2(&mapping, handle, 1));
        tell(link);
        if (count % 2) {
            await(link);
            pause_ms(120);
            EXPECT(*(int *)mapping == 7);
            tell(link);
        }
    }
}

int main(void) {
    struct peer peer = start_peer(import);
    for (int round = 0; round < 3; round++) {
        CUdeviceptr first = share_new_buffer(peer.link, 4096);
        CUdeviceptr second = share_new_buffer(peer.link, 4096);
        *(int *)second = 7;
        CHECK(cuMemFree_v2(first));
        tell(peer.link);
        await(peer.link);
        CHECK(cuMemFree_v2(second));
        pause_ms(120);
    }
    return finish(peer);
}
