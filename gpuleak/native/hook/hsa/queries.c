#include "hsa/queries.h"

#include "core/resets.h"

#define MOST_POOLS 512

static struct {
    lock busy;
    struct pool_owner all[MOST_POOLS];
    unsigned count;
} pools;

void forget_hsa_pools(void) { STORE(pools.count, 0); }
RESET_AFTER_UNLOAD(forget_hsa_pools);

static void forget_pools_after_fork(void) { pools.busy = pools.count = 0; }
RESET_AFTER_FORK(forget_pools_after_fork);

bool is_hsa_running(void) {
    uint16_t version;
    return QUERY_HSA(hsa_system_get_info, HSA_SYSTEM_INFO_VERSION_MAJOR, &version);
}

bool is_gpu_agent(hsa_agent_t agent) {
    int type = 0;
    return QUERY_HSA(hsa_agent_get_info, agent, HSA_AGENT_INFO_DEVICE, &type) &&
           type == HSA_DEVICE_TYPE_GPU;
}

bool describe_hsa_pointer(word address, hsa_amd_pointer_info_t *found) {
    *found = (hsa_amd_pointer_info_t){.size = sizeof *found};
    return QUERY_HSA(hsa_amd_pointer_info, (const void *)address, found, NULL, NULL, NULL) &&
           found->type != HSA_EXT_POINTER_TYPE_UNKNOWN;
}

static struct pool_owner known_owner(hsa_amd_memory_pool_t pool) {
    for (unsigned index = LOAD(pools.count); index--;)
        if (pools.all[index].pool == pool)
            return pools.all[index];
    return (struct pool_owner){0};
}

static hsa_status_t add_pool(hsa_amd_memory_pool_t pool, void *agent) {
    unsigned count = LOAD(pools.count);
    if (count < MOST_POOLS && !known_owner(pool).agent) {
        pools.all[count] = (struct pool_owner){pool, (word)agent, is_gpu_agent((word)agent)};
        STORE(pools.count, count + 1);
    }
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t add_pools_of(hsa_agent_t agent, void *unused) {
    (void)unused;
    (void)QUERY_HSA(hsa_amd_agent_iterate_memory_pools, agent, add_pool, (void *)agent);
    return HSA_STATUS_SUCCESS;
}

/* A region has the handle of the pool that it is. */
struct pool_owner find_pool_owner(hsa_amd_memory_pool_t pool) {
    struct pool_owner found = known_owner(pool);
    if (found.agent)
        return found;
    take_lock(&pools.busy);
    (void)QUERY_HSA(hsa_iterate_agents, add_pools_of, NULL);
    drop_lock(&pools.busy);
    return known_owner(pool);
}
