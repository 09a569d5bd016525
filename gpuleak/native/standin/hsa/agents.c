/* Starting and stopping, and what the agents and their pools say of themselves. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define ANSWER(type, answer) return *(type *)value = (answer), HSA_STATUS_SUCCESS
#define PAGE_BYTES 4096
#define NAME_BYTES 64

static const char isa_name[] = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-";

unsigned start_count;

hsa_status_t hsa_init(void) {
    LOCK_RUNTIME();
    REQUIRE(attach_machine(), HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    start_count++;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down(void) {
    ENTER();
    for (start_count--; !start_count && buffers;)
        remove_buffer(buffers);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
    *text = status ? "Simulated HSA error" : "Success";
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(int attribute, void *value) {
    ENTER();
    struct timespec now;
    switch (attribute) {
    case HSA_SYSTEM_INFO_VERSION_MAJOR:
    case HSA_SYSTEM_INFO_VERSION_MINOR:
        ANSWER(uint16_t, 1);
    case HSA_SYSTEM_INFO_TIMESTAMP:
        clock_gettime(CLOCK_MONOTONIC, &now);
        ANSWER(uint64_t, (now.tv_sec * 1000000000) + now.tv_nsec);
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY:
        ANSWER(uint64_t, 1000000000);
    case HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED:
    case HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED:
        ANSWER(bool, true);
    default: /* the rest are features that it lacks */
        ANSWER(bool, false);
    }
}

/* ROCR_VISIBLE_DEVICES chooses and orders them. */
hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    REQUIRE(start_count, HSA_STATUS_ERROR_NOT_INITIALIZED);
    const char *chosen = getenv("ROCR_VISIBLE_DEVICES");
    hsa_status_t status = visit(CPU_AGENT, data);
    for (const char *digit = chosen ? chosen : "01"; !status && *digit; digit++)
        if (*digit >= '0' && *digit < '0' + DEVICE_COUNT)
            status = visit(AGENT_OF(*digit - '0'), data);
    return status;
}

static hsa_status_t answer_text(void *value, size_t size, const char *text) {
    snprintf(value, size, "%s", text);
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t answer_zeroes(void *value, size_t size) {
    memset(value, 0, size);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, int attribute, void *value) {
    REQUIRE(is_agent(agent), HSA_STATUS_ERROR_INVALID_AGENT);
    int device = DEVICE_OF(agent);
    switch (attribute) {
    case HSA_AGENT_INFO_NAME:
        return answer_text(value, NAME_BYTES, device == ON_HOST ? "CPU" : "gfx90a");
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME:
        return answer_text(value, NAME_BYTES, DEVICE_NAME);
    case HSA_AMD_AGENT_INFO_UUID:
        return answer_text(value, sizeof "GPU-XX", "GPU-XX");
    case HSA_AGENT_INFO_DEVICE:
        ANSWER(int, device == ON_HOST ? HSA_DEVICE_TYPE_CPU : HSA_DEVICE_TYPE_GPU);
    case HSA_AMD_AGENT_INFO_BDFID:
        ANSWER(uint32_t, device == ON_HOST ? 0 : PCI_BUS(device) << 8);
    case HSA_AMD_AGENT_INFO_MEMORY_AVAIL:
        ANSWER(uint64_t, device == ON_HOST ? 0 : DEVICE_BYTES - used_bytes(device));
    case HSA_AMD_AGENT_INFO_NEAREST_CPU:
        ANSWER(hsa_agent_t, CPU_AGENT);
    case HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY:
        ANSWER(uint64_t, 100000000);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE:
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE:
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU:
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU:
        ANSWER(uint32_t, 64);
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE:
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE:
        ANSWER(uint32_t, 1024);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM:
        memcpy(value, (uint16_t[]){1024, 1024, 1024}, 3 * sizeof(uint16_t));
        return HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_CACHE_SIZE:
        memcpy(value, (uint32_t[]){16 << 10, 8 << 20, 0, 0}, 4 * sizeof(uint32_t));
        return HSA_STATUS_SUCCESS;
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR:
        ANSWER(uint16_t, 1);
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS:
        ANSWER(bool, false);
    case HSA_AGENT_INFO_EXTENSIONS:
        return answer_zeroes(value, 128);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH:
        return answer_zeroes(value, 2 * sizeof(void *));
    case HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES:
        return answer_zeroes(value, 8);
    default:
        ANSWER(uint32_t, 0);
    }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *),
                                    void *data) {
    return agent == CPU_AGENT ? HSA_STATUS_SUCCESS : visit(1, data);
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, int attribute, void *value) {
    REQUIRE(isa, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    if (attribute == HSA_ISA_INFO_NAME)
        return answer_text(value, sizeof isa_name, isa_name);
    ANSWER(uint32_t, attribute == HSA_ISA_INFO_NAME_LENGTH ? sizeof isa_name : 0);
}

/* The CPU has all three. A GPU has the first, and in the second's place its group segment. */
static const uint32_t pool_flags[] = {
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT,
};

hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
    REQUIRE(is_agent(agent), HSA_STATUS_ERROR_INVALID_AGENT);
    hsa_status_t status = HSA_STATUS_SUCCESS;
    for (unsigned number = 0; !status && number < (agent == CPU_AGENT ? 3 : 2); number++)
        status = visit(POOL_OF(agent, number), data);
    return status;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, int attribute, void *value) {
    unsigned number = pool % 16;
    REQUIRE(is_agent(pool >> 4) && number < 3, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    bool is_on_host = DEVICE_OF_POOL(pool) == ON_HOST;
    bool is_group = !is_on_host && number;
    switch (attribute) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
        ANSWER(int, is_group ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS:
        ANSWER(uint32_t, is_group ? 0 : pool_flags[number]);
    case HSA_AMD_MEMORY_POOL_INFO_SIZE:
        ANSWER(size_t, is_group ? 64 << 10 : DEVICE_BYTES);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED:
        ANSWER(bool, !is_group);
    case HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL:
        ANSWER(bool, is_on_host);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT:
        ANSWER(size_t, PAGE_BYTES);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE:
        ANSWER(size_t, GRANULE_BYTES);
    default:
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                int attribute, void *value) {
    REQUIRE(is_agent(agent) && is_agent(pool >> 4), HSA_STATUS_ERROR_INVALID_AGENT);
    if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS)
        ANSWER(int, HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT);
    REQUIRE(attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS, HSA_STATUS_SUCCESS);
    ANSWER(uint32_t, 0);
}
