/* A server imports 8 buffers from each of two workers in turn, and closes each worker's a second
 * after it left. With "computes" it works meanwhile, and with "forgets" it closes nothing. */
#include "case.h"

#define BUFFERS 8

static void worker(int link) {
    CUipcMemHandle handles[BUFFERS];
    for (int index = 0; index < BUFFERS; index++) {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, 32 * MIB));
        CHECK(cuIpcGetMemHandle(&handles[index], buffer));
    }
    SEND(link, handles);
    await(link);
}

/* A process cannot use the driver after a fork from one that has, so both wait from the start. */
static struct peer hire(void) {
    int links[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, links));
    pid_t pid = fork();
    if (!pid) {
        await(links[1]);
        start_device(0);
        worker(links[1]);
        exit(0);
    }
    return (struct peer){pid, links[0]};
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    struct peer workers[] = {hire(), hire()};
    start_gpu();
    for (int turn = 0; turn < 2; turn++) {
        CUipcMemHandle handles[BUFFERS];
        CUdeviceptr mappings[BUFFERS];
        tell(workers[turn].link);
        EXPECT(RECEIVE(workers[turn].link, handles));
        for (int index = 0; index < BUFFERS; index++)
            CHECK(cuIpcOpenMemHandle_v2(&mappings[index], handles[index], 1));
        tell(workers[turn].link);
        CHECK(finish(workers[turn]));
        for (int round = 0; round < 100; round++, pause_ms(10))
            compute(strcmp(argv[1], "waits") != 0);
        for (int index = 0; index < BUFFERS && strcmp(argv[1], "forgets") != 0; index++)
            CHECK(cuIpcCloseMemHandle(mappings[index]));
    }
    return 0;
}
