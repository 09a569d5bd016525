/* Registers and closes through libfabric each round, then frees the buffer.
 *   fabric PROVIDER host|device reg|regv|regattr [unclosed] */
#include "case.h"

#include <rdma/fi_domain.h>

static struct fid_domain *open_domain(const char *provider) {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    CHECK(fi_getinfo(FI_VERSION(1, 15), NULL, NULL, 0, NULL, &info));
    while (strcmp(info->fabric_attr->prov_name, provider) != 0)
        EXPECT(info = info->next);
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    return domain;
}

int main(int argc, char **argv) {
    EXPECT(argc > 3);
    struct fid_domain *domain = open_domain(argv[1]);
    bool on_device = strcmp(argv[2], "host") != 0;
    start_gpu();
    EACH_ROUND {
        CUdeviceptr buffer = (CUdeviceptr)malloc(4 * MIB);
        if (on_device)
            CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
        struct iovec range = {(void *)buffer, 4 * MIB};
        struct fi_mr_attr attributes = {
            .mr_iov = &range, .iov_count = 1, .access = FI_SEND, .requested_key = round};
        struct fid_mr *region;
        if (!strcmp(argv[3], "reg"))
            CHECK(fi_mr_reg(domain, range.iov_base, 4 * MIB, FI_SEND, 0, round, 0, &region, NULL));
        else if (!strcmp(argv[3], "regv"))
            CHECK(fi_mr_regv(domain, &range, 1, FI_SEND, 0, round, 0, &region, NULL));
        else
            CHECK(fi_mr_regattr(domain, &attributes, 0, &region));
        if (strcmp(argv[argc - 1], "unclosed") != 0)
            CHECK(fi_close(&region->fid));
        if (on_device)
            CHECK(cuMemFree_v2(buffer)); /* free */
    }
    return 0;
}
