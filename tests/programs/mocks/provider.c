/* A provider for the real libfabric, whose cache never learns of a free and so keeps the verbs
 * registration beneath. MOCK_CACHE is how many it keeps; with "reuse" it keeps the last one, and
 * replaces it when the next buffer comes. */
#include "case.h"

#include <infiniband/verbs.h>
#include <rdma/fi_domain.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* libfabric's interface for providers, whose header distributions do not all ship. */
struct fi_provider {
    uint32_t version, fi_version;
    struct fi_context context;
    const char *name;
    int (*getinfo)(uint32_t, const char *, const char *, uint64_t, const struct fi_info *,
                   struct fi_info **);
    int (*fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);
    void (*cleanup)(void);
};

static struct ibv_mr *cache[ROUNDS];
static int cached, evicted;

static bool replaces_on_reuse(void) { return !strcmp(getenv("MOCK_CACHE"), "reuse"); }

static int close_region(struct fid *region) {
    if (!replaces_on_reuse() && cached - evicted > strtol(getenv("MOCK_CACHE"), NULL, 10))
        CHECK(ibv_dereg_mr(cache[evicted++]));
    free(region);
    return 0;
}

static int register_region(struct fid *domain, const void *buffer, size_t length, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **region,
                           void *context) {
    static struct fi_ops region_table = {.size = sizeof region_table, .close = close_region};
    static struct ibv_pd protection;
    if (replaces_on_reuse() && cached)
        CHECK(ibv_dereg_mr(cache[evicted++]));
    cache[cached++] = ibv_reg_mr(&protection, (void *)buffer, length, 0);
    *region = calloc(1, sizeof **region);
    EXPECT(*region);
    (*region)->fid.ops = &region_table;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context) {
    static struct fi_ops_mr registration_table = {.size = sizeof registration_table,
                                                  .reg = register_region};
    static struct fid_domain only = {.mr = &registration_table};
    *domain = &only;
    return 0;
}

static int open_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric,
                       void *context) {
    static struct fi_ops_fabric fabric_table = {.size = sizeof fabric_table, .domain = open_domain};
    static struct fid_fabric only = {.ops = &fabric_table};
    *fabric = &only;
    return 0;
}

static int describe(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **info) {
    *info = fi_allocinfo();
    (*info)->fabric_attr->name = strdup("mock");
    return 0;
}

struct fi_provider *fi_prov_ini(void) {
    static struct fi_provider provider = {.version = 1,
                                          .fi_version =
                                              FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                                          .name = "mock",
                                          .getinfo = describe,
                                          .fabric = open_fabric};
    return &provider;
}
