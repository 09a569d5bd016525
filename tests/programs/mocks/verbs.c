/* libibverbs without an adapter, built against the real header. Like a kernel driver, it keeps
 * device memory alive while it is registered; it does so through a descriptor that is out of the
 * hook's sight. */
#include "case.h"

#include <infiniband/verbs.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#undef ibv_reg_mr

static void pin(struct ibv_mr *region, void *address, size_t length) {
    __typeof__(cuMemGetHandleForAddressRange) *describe =
        untraced_function("cuMemGetHandleForAddressRange");
    int descriptor = -1;
    if (describe(&descriptor, (CUdeviceptr)address, length, 1, 0))
        descriptor = -1;
    region->addr = address;
    region->length = length;
    region->handle = descriptor;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
                                unsigned access) {
    struct ibv_mr *region = calloc(1, sizeof *region);
    EXPECT(region);
    pin(region, addr, length);
    return region;
}

/* Through the symbol table, as the real one does, so one registration enters the hook twice. */
struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access) {
    return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
                                 int fd, int access) {
    return ibv_reg_mr_iova2(pd, (void *)iova, length, iova, access);
}

int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
                 int access) {
    close((int)mr->handle);
    pin(mr, addr, length);
    return 0;
}

int ibv_dereg_mr(struct ibv_mr *mr) {
    close((int)mr->handle);
    free(mr);
    return 0;
}

int ibv_close_device(struct ibv_context *context) { return 0; }
