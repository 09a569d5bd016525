/* What the test programs share. A case takes "healthy" as its argument to become its twin. */
#pragma once

#include "cuda_abi.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define ROUNDS 40
#define EACH_ROUND for (int round = 0; round < ROUNDS; round++, pause_ms(round < ROUNDS ? 10 : 60))

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: not %s\n", __FILE__, __LINE__, #condition), exit(90)))
#define CHECK(call) EXPECT((call) == 0)

#define SEND(link, value) EXPECT(send(link, &(value), sizeof(value), 0) == sizeof(value))
#define RECEIVE(link, value) (recv(link, &(value), sizeof(value), 0) == sizeof(value))

static inline void pause_ms(int milliseconds) { usleep(milliseconds * 1000); }

static inline bool is_healthy(int argc, char **argv) {
    return argc > 1 && !strcmp(argv[argc - 1], "healthy");
}

static inline void start_device(CUdevice device) {
    CUcontext context;
    CHECK(cuInit(0));
    CHECK(cuDevicePrimaryCtxRetain(&context, device));
    CHECK(cuCtxSetCurrent(context));
}

/* The pause lets the sampler see the device before the work begins. */
static inline void start_gpu(void) {
    start_device(0);
    pause_ms(60);
}

static inline void tell(int link) {
    char nothing = 0;
    SEND(link, nothing);
}

static inline void await(int link) {
    char nothing;
    EXPECT(RECEIVE(link, nothing));
}

struct peer {
    pid_t pid;
    int link;
};

/* Runs a function in a second process, and returns when both have started the GPU. */
static inline struct peer start_peer(void (*role)(int link)) {
    int links[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, links));
    pid_t pid = fork();
    close(links[!!pid]);
    start_device(0);
    if (!pid) {
        tell(links[1]);
        role(links[1]);
        exit(0);
    }
    await(links[0]);
    pause_ms(60);
    return (struct peer){pid, links[0]};
}

/* Runs `program role` without the hook, and returns a link to its stdin. It is forked twice, so
 * that it is no part of the job. */
static inline int start_outsider(const char *program, const char *role) {
    int links[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, links));
    if (!fork()) {
        if (fork())
            _exit(0);
        dup2(links[1], 0);
        unsetenv("LD_PRELOAD");
        execl(program, program, role, NULL);
    }
    close(links[1]);
    return links[0];
}

static inline int finish(struct peer peer) {
    int status;
    close(peer.link);
    return waitpid(peer.pid, &status, 0) < 0 || status != 0;
}

/* Allocates a buffer, hands it to the peer and waits until the peer has dealt with it. */
static inline CUdeviceptr share_new_buffer(int link, size_t size) {
    CUdeviceptr buffer;
    CUipcMemHandle handle;
    CHECK(cuMemAlloc_v2(&buffer, size));
    CHECK(cuIpcGetMemHandle(&handle, buffer));
    SEND(link, handle);
    await(link);
    return buffer;
}

/* Opens each handle that arrives, and keeps the last `capacity` mappings until shutdown. */
static inline void cache_mappings(int link, int capacity) {
    static CUdeviceptr mappings[4096];
    CUipcMemHandle handle;
    int opened = 0;
    int closed = 0;
    while (RECEIVE(link, handle)) {
        CHECK(cuIpcOpenMemHandle_v2(&mappings[opened++], handle, 1));
        if (opened - closed > capacity)
            CHECK(cuIpcCloseMemHandle(mappings[closed++]));
        tell(link);
    }
    while (closed < opened)
        CHECK(cuIpcCloseMemHandle(mappings[closed++]));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream);

/* Fills of nothing stand for kernels, so that no module or buffer is needed. */
static inline void compute(long launches) {
    while (launches--)
        CHECK(cuMemsetD8Async(0, 0, 0, NULL));
}

/* libc's own dlsym gives the driver's own function, which the hook does not see. A port has its
 * own way to that. */
static inline void *untraced_function(const char *name) {
    char ported[64];
    snprintf(ported, sizeof ported, "unseen_%s", name);
    if (dlsym(RTLD_DEFAULT, ported))
        return dlsym(RTLD_DEFAULT, ported);
    void *(*look_up)(void *, const char *) =
        (void *(*)(void *, const char *))dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    return look_up(dlopen("libcuda.so.1", RTLD_NOW), name);
}

/* Work that leaves nothing behind. */
static inline void work(void) {
    EACH_ROUND {
        CUdeviceptr scratch;
        CHECK(cuMemAlloc_v2(&scratch, 2 * MIB));
        CHECK(cuMemFree_v2(scratch));
    }
}
