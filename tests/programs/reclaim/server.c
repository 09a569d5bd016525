/* A server that maps each client's buffer and keeps it after the client is killed. With "reads" it
 * still uses them. It prints how much the device grew, in MiB. */
#include "case.h"

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size);

#define CLIENTS 3

static void be_a_client(int link) {
    await(link);
    start_device(0);
    CUdeviceptr buffer = share_new_buffer(link, 256 * MIB);
    (void)buffer;
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    int links[CLIENTS][2];
    CUdeviceptr mappings[CLIENTS];
    size_t before, after, total;
    for (int index = 0; index < CLIENTS; index++) {
        CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, links[index]));
        if (!fork())
            be_a_client(links[index][1]);
    }
    start_gpu();
    CHECK(cuMemGetInfo_v2(&before, &total));
    for (int index = 0; index < CLIENTS; index++) {
        CUipcMemHandle handle;
        tell(links[index][0]);
        EXPECT(RECEIVE(links[index][0], handle));
        CHECK(cuIpcOpenMemHandle_v2(&mappings[index], handle, 1));
        tell(links[index][0]);
        wait(NULL);
    }
    for (int turn = 0; turn < 4; turn++)
        work();
    pause_ms(200);
    for (int index = 0; argc > 1 && !strcmp(argv[1], "reads") && index < CLIENTS; index++) {
        char first;
        CHECK(cuMemGetAddressRange_v2(NULL, NULL, mappings[index]));
        CHECK(cuMemcpyDtoH_v2(&first, mappings[index], 1));
    }
    CHECK(cuMemGetInfo_v2(&after, &total));
    printf("%ld\n", (long)(before - after) / (long)MIB);
    for (int index = 0; index < CLIENTS; index++)
        CHECK(cuIpcCloseMemHandle(mappings[index]));
    return 0;
}
