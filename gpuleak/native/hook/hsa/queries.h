/* Asks the HSA runtime about its agents, pools and pointers. The queries change nothing. */
#pragma once

#include "core/queries.h"
#include "hsa_abi.h"

/* HSA has no contexts. What a process holds ends together, at its last hsa_shut_down. */
#define HSA_CONTEXT UINT64_MAX

/* What later stages must know of HSA. The journal passes it on to them. */
extern const struct library library_hsa;

#define QUERY_HSA(name, ...) (!QUERY_LIBRARY(library_hsa, name, __VA_ARGS__))

bool is_hsa_running(void);
bool is_gpu_agent(hsa_agent_t agent);
/* False for an address that the runtime does not know. */
bool describe_hsa_pointer(word address, hsa_amd_pointer_info_t *found);

/* The agent whose memory a pool or a region is, or 0. */
struct pool_owner {
    hsa_amd_memory_pool_t pool;
    hsa_agent_t agent;
    bool is_gpu;
};
struct pool_owner find_pool_owner(hsa_amd_memory_pool_t pool);
void forget_hsa_pools(void);

static inline word hsa_handle_key(word handle) {
    return handle ? key_of_bytes((const void *)handle, sizeof(hsa_amd_ipc_memory_t)) : 0;
}
