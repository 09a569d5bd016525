/* Accepts every registration and pins nothing. The compiler holds each definition to the real
 * header's declaration. It is built under each library's name. */
#include "declared.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static void *new_handle(void) {
    static uintptr_t count;
    return (void *)++count;
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *domain, struct ibv_mr_init_attr *attributes) {
    return new_handle();
}
int ibv_dereg_mr(struct ibv_mr *region) { return 0; }
int ibv_close_device(struct ibv_context *device) { return 0; }

struct mlx5dv_devx_umem *mlx5dv_devx_umem_reg(struct ibv_context *device, void *start, size_t size,
                                              uint32_t access) {
    return new_handle();
}
struct mlx5dv_devx_umem *mlx5dv_devx_umem_reg_ex(struct ibv_context *device,
                                                 struct mlx5dv_devx_umem_in *attributes) {
    return new_handle();
}
struct ibv_mr *mlx5dv_reg_dmabuf_mr(struct ibv_pd *domain, uint64_t offset, size_t size,
                                    uint64_t start, int descriptor, int access, int own_access) {
    return own_access == MLX5DV_REG_DMABUF_ACCESS_DATA_DIRECT ? new_handle() : NULL;
}
int mlx5dv_devx_umem_dereg(struct mlx5dv_devx_umem *region) { return 0; }

int cxil_map(struct cxil_lni *interface, void *start, size_t size, uint32_t flags,
             struct cxi_md_hints *hints, struct cxi_md **region) {
    *region = new_handle();
    return 0;
}
int cxil_unmap(struct cxi_md *region) { return 0; }

ncclResult_t ncclCommRegister(ncclComm_t communicator, void *start, size_t size, void **handle) {
    *handle = new_handle();
    return ncclSuccess;
}
ncclResult_t ncclCommWindowRegister(ncclComm_t communicator, void *start, size_t size,
                                    ncclWindow_t *window, int flags) {
    *window = new_handle();
    return ncclSuccess;
}
ncclResult_t ncclCommDeregister(ncclComm_t communicator, void *handle) { return ncclSuccess; }
ncclResult_t ncclCommWindowDeregister(ncclComm_t communicator, ncclWindow_t window) {
    return ncclSuccess;
}
ncclResult_t ncclCommDestroy(ncclComm_t communicator) { return ncclSuccess; }
ncclResult_t ncclCommAbort(ncclComm_t communicator) { return ncclSuccess; }

/* The hook must take the result from the first member alone. */
static const CUfileError_t cufile_success = {CU_FILE_SUCCESS, 1};
CUfileError_t cuFileBufRegister(const void *start, size_t size, int flags) {
    return cufile_success;
}
CUfileError_t cuFileBufDeregister(const void *start) { return cufile_success; }
CUfileError_t cuFileDriverClose(void) { return cufile_success; }

#ifdef HAS_GDRCOPY
int gdr_pin_buffer(gdr_t session, unsigned long start, size_t size, uint64_t token, uint32_t space,
                   gdr_mh_t *handle) {
    handle->h = (uintptr_t)new_handle();
    return 0;
}
int gdr_pin_buffer_v2(gdr_t session, unsigned long start, size_t size, uint32_t flags,
                      gdr_mh_t *handle) {
    handle->h = (uintptr_t)new_handle();
    return 0;
}
int gdr_unpin_buffer(gdr_t session, gdr_mh_t handle) { return 0; }
int gdr_close(gdr_t session) { return 0; }
#endif
