/* Registers a new buffer each round through each form of libibverbs' call in turn. */
#include "case.h"

#include <dlfcn.h>
#include <infiniband/verbs.h>

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    struct ibv_context context = {0};
    struct ibv_pd domain = {.context = &context};
    volatile unsigned access = IBV_ACCESS_LOCAL_WRITE;
    /* As NCCL finds it. */
    __typeof__(&(ibv_reg_mr)) versioned =
        dlvsym(dlopen("libibverbs.so.1", RTLD_NOW), "ibv_reg_mr", "IBVERBS_1.1");
    bool on_device = strcmp(argv[1], "host") != 0;
    start_gpu();
    EACH_ROUND {
        CUdeviceptr buffer = (CUdeviceptr)malloc(4 * MIB);
        if (on_device)
            CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
        void *start = (void *)buffer;
        struct ibv_mr *region;
        int descriptor = -1;
        if (!strcmp(argv[1], "dmabuf")) {
            CHECK(cuMemGetHandleForAddressRange(&descriptor, buffer, 4 * MIB, 1, 0));
            region = ibv_reg_dmabuf_mr(&domain, 0, 4 * MIB, buffer, descriptor, (int)access);
            close(descriptor);
        } else if (!strcmp(argv[1], "versioned")) {
            region = versioned(&domain, start, 4 * MIB, (int)access);
        } else if (!strcmp(argv[1], "again")) {
            region = (ibv_reg_mr)(&domain, &domain, 1, (int)access);
            CHECK(ibv_rereg_mr(region, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, start, 4 * MIB, 0));
        } else {
            region = ibv_reg_mr(&domain, start, 4 * MIB, access);
        }
        EXPECT(region);
        if (is_healthy(argc, argv))
            CHECK(ibv_dereg_mr(region));
        if (on_device)
            CHECK(cuMemFree_v2(buffer)); /* free */
    }
    return ibv_close_device(&context);
}
