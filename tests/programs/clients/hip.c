/* Real HIP in two processes. The peer keeps its mappings, or with "closes" does not. With "pool"
 * the owner keeps blocks through a library that has the name of PyTorch's allocator. */
#include "case.h"

#include <hip/hip_runtime_api.h>

#define BUFFER_BYTES (8 * MIB)

void *pool_allocate(size_t size);

static void import(int link, bool closes) {
    hipIpcMemHandle_t handle;
    void *mapping;
    CHECK(hipSetDevice(0));
    tell(link);
    for (int round = 0; RECEIVE(link, handle); round++) {
        CHECK(hipIpcOpenMemHandle(&mapping, handle, 1)); /* open */
        EXPECT(*(int *)mapping == round);
        if (closes)
            CHECK(hipIpcCloseMemHandle(mapping));
        tell(link);
    }
}

/* What a job does beside sharing, all of it balanced. */
static void do_a_step(void *buffer, hipStream_t stream) {
    static char pages[MIB];
    void *scratch;
    CHECK(hipHostRegister(pages, sizeof pages, 0));
    CHECK(hipMemcpy(buffer, pages, sizeof pages, hipMemcpyHostToDevice));
    CHECK(hipHostUnregister(pages));
    CHECK(hipMallocAsync(&scratch, MIB, stream));
    CHECK(hipFreeAsync(scratch, stream));
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    int links[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, links));
    struct peer peer = {fork(), links[0]};
    close(links[!!peer.pid]);
    if (!peer.pid)
        return import(links[1], *mode), 0;
    CHECK(hipSetDevice(0));
    hipStream_t stream;
    CHECK(hipStreamCreate(&stream));
    await(peer.link);
    pause_ms(60);
    EACH_ROUND {
        void *buffer;
        hipIpcMemHandle_t handle;
        if (!strcmp(mode, "pool"))
            EXPECT(pool_allocate(20 * MIB)); /* pool */
        CHECK(hipMalloc(&buffer, BUFFER_BYTES));
        do_a_step(buffer, stream);
        *(int *)buffer = round;
        CHECK(hipIpcGetMemHandle(&handle, buffer));
        SEND(peer.link, handle);
        await(peer.link);
        CHECK(hipFree(buffer)); /* free */
    }
    return finish(peer);
}
