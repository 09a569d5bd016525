/* Compiles only if the hook's idea of each struct agrees with the real header's. */
#include "../../../gpuleak/native/hook/network/registration_abi.h"

#include <infiniband/mlx5dv.h>
#include <rdma/fi_domain.h>
#include <ucp/api/ucp.h>

#define SAME(ours, member, theirs, their_member)                                                   \
    _Static_assert(offsetof(struct ours, member) == offsetof(struct theirs, their_member), #member)
#define SLOT(index, table, member)                                                                 \
    _Static_assert(offsetof(struct fabric_table, functions[index]) ==                              \
                       offsetof(struct table, member),                                             \
                   #member)
#define EQUAL(ours, theirs) _Static_assert((uint64_t)(ours) == (uint64_t)(theirs), #ours)

EQUAL(offsetof(struct ibv_pd, context), 0);
EQUAL(VERBS_CHANGE_TRANSLATION, IBV_REREG_MR_CHANGE_TRANSLATION);
#ifdef HAS_REG_MR_EX
EQUAL(VERBS_HAS_DESCRIPTOR, IBV_REG_MR_MASK_FD);
SAME(verbs_attributes, length, ibv_mr_init_attr, length);
SAME(verbs_attributes, mask, ibv_mr_init_attr, comp_mask);
SAME(verbs_attributes, address, ibv_mr_init_attr, addr);
SAME(verbs_attributes, descriptor, ibv_mr_init_attr, fd);
#endif

EQUAL(MLX5_HAS_DESCRIPTOR, MLX5DV_UMEM_MASK_DMABUF);
SAME(mlx5_attributes, size, mlx5dv_devx_umem_in, size);
SAME(mlx5_attributes, mask, mlx5dv_devx_umem_in, comp_mask);
SAME(mlx5_attributes, descriptor, mlx5dv_devx_umem_in, dmabuf_fd);

EQUAL(UCX_HAS_ADDRESS, UCP_MEM_MAP_PARAM_FIELD_ADDRESS);
EQUAL(UCX_HAS_LENGTH, UCP_MEM_MAP_PARAM_FIELD_LENGTH);
SAME(ucx_parameters, address, ucp_mem_map_params, address);
SAME(ucx_parameters, length, ucp_mem_map_params, length);

SAME(fabric_object, common, fid, ops);
SAME(fabric_object, own, fid_fabric, ops);
SAME(fabric_object, registration, fid_domain, mr);
SAME(fabric_attributes, count, fi_mr_attr, iov_count);
SLOT(FABRIC_CLOSE, fi_ops, close);
SLOT(FABRIC_DOMAIN, fi_ops_fabric, domain);
SLOT(FABRIC_DOMAIN2, fi_ops_fabric, domain2);
SLOT(FABRIC_REG, fi_ops_mr, reg);
SLOT(FABRIC_REGV, fi_ops_mr, regv);
SLOT(FABRIC_REGATTR, fi_ops_mr, regattr);
#ifdef FI_MR_DMABUF
EQUAL(FABRIC_HAS_DESCRIPTOR, FI_MR_DMABUF);
SAME(fabric_dmabuf, length, fi_mr_dmabuf, len);
#endif

int main(void) { return 0; }
