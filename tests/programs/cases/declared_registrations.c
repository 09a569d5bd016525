/* Registers a device buffer by the call that the first argument names, as the real header declares
 * it, and frees the buffer. It ends by closing the library's session. */
#include "case.h"
#include "mocks/declared.h"

#define SIZE (4 * MIB)

static struct ibv_context device;
static struct ibv_pd domain = {.context = &device};
static void *const session = &device;
static bool healthy;

static void verbs(void *start) {
    struct ibv_mr_init_attr attributes = {
        .length = SIZE, .comp_mask = IBV_REG_MR_MASK_ADDR, .addr = start};
    struct ibv_mr *region = ibv_reg_mr_ex(&domain, &attributes);
    CHECK(!region || (healthy && ibv_dereg_mr(region)));
}

static void mlx5(void *start) {
    struct mlx5dv_devx_umem *region = mlx5dv_devx_umem_reg(&device, start, SIZE, 0);
    CHECK(!region || (healthy && mlx5dv_devx_umem_dereg(region)));
}

static void mlx5_extended(void *start) {
    struct mlx5dv_devx_umem_in attributes = {.addr = start, .size = SIZE};
    struct mlx5dv_devx_umem *region = mlx5dv_devx_umem_reg_ex(&device, &attributes);
    CHECK(!region || (healthy && mlx5dv_devx_umem_dereg(region)));
}

static void mlx5_direct(void *start) {
    int descriptor;
    CHECK(cuMemGetHandleForAddressRange(&descriptor, (CUdeviceptr)start, SIZE, 1, 0));
    struct ibv_mr *region = mlx5dv_reg_dmabuf_mr(&domain, 0, SIZE, (uintptr_t)start, descriptor, 0,
                                                 MLX5DV_REG_DMABUF_ACCESS_DATA_DIRECT);
    CHECK(close(descriptor) || !region || (healthy && ibv_dereg_mr(region)));
}

static void cxi(void *start) {
    struct cxi_md *region;
    CHECK(cxil_map(session, start, SIZE, 0, NULL, &region) || (healthy && cxil_unmap(region)));
}

static void nccl(void *start) {
    void *handle;
    CHECK(ncclCommRegister(session, start, SIZE, &handle) ||
          (healthy && ncclCommDeregister(session, handle)));
}

static void nccl_window(void *start) {
    ncclWindow_t window;
    CHECK(ncclCommWindowRegister(session, start, SIZE, &window, 0) ||
          (healthy && ncclCommWindowDeregister(session, window)));
}

static void cufile(void *start) {
    CHECK(cuFileBufRegister(start, SIZE, 0).err || (healthy && cuFileBufDeregister(start).err));
}

static int close_verbs(void) { return ibv_close_device(&device); }
static int close_nothing(void) { return 0; }
static int destroy_nccl(void) { return ncclCommDestroy(session); }
static int abort_nccl(void) { return ncclCommAbort(session); }
static int close_cufile(void) { return cuFileDriverClose().err; }

#ifdef HAS_GDRCOPY
static void gdrcopy(void *start) {
    gdr_mh_t handle;
    CHECK(gdr_pin_buffer(session, (uintptr_t)start, SIZE, 0, 0, &handle) ||
          (healthy && gdr_unpin_buffer(session, handle)));
}

static void gdrcopy_v2(void *start) {
    gdr_mh_t handle;
    CHECK(gdr_pin_buffer_v2(session, (uintptr_t)start, SIZE, 0, &handle) ||
          (healthy && gdr_unpin_buffer(session, handle)));
}

static int close_gdrcopy(void) { return gdr_close(session); }
#endif

static const struct form {
    const char *call;
    void (*use)(void *start);
    int (*close)(void);
} forms[] = {
    {"ibv_reg_mr_ex", verbs, close_verbs},
    {"mlx5dv_devx_umem_reg", mlx5, close_verbs},
    {"mlx5dv_devx_umem_reg_ex", mlx5_extended, close_verbs},
    {"mlx5dv_reg_dmabuf_mr", mlx5_direct, close_verbs},
    {"cxil_map", cxi, close_nothing},
    {"ncclCommRegister", nccl, destroy_nccl},
    {"ncclCommWindowRegister", nccl_window, abort_nccl},
    {"cuFileBufRegister", cufile, close_cufile},
#ifdef HAS_GDRCOPY
    {"gdr_pin_buffer", gdrcopy, close_gdrcopy},
    {"gdr_pin_buffer_v2", gdrcopy_v2, close_gdrcopy},
#endif
    {0},
};

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    healthy = is_healthy(argc, argv);
    const struct form *form = forms;
    while (form->call && strcmp(form->call, argv[1]))
        form++;
    EXPECT(form->call);
    start_gpu();
    EACH_ROUND {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, SIZE));
        form->use((void *)buffer);
        CHECK(cuMemFree_v2(buffer)); /* free */
    }
    return form->close();
}
