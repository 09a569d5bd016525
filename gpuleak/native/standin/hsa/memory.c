/* Allocations, host locks and virtual memory. */
#include "runtime.h"

#include <sys/mman.h>

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags,
                                          void **address) {
    (void)flags;
    ENTER();
    REQUIRE(size && address && is_agent(pool >> 4), HSA_STATUS_ERROR_INVALID_ARGUMENT);
    int device = DEVICE_OF_POOL(pool);
    const struct buffer *buffer = allocate_buffer(device == ON_HOST ? BUFFER_HOST : BUFFER_DEVICE,
                                                  device, size, GRANULE_BYTES);
    REQUIRE(buffer, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    *address = buffer->address;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_allocate(hsa_region_t region, size_t size, void **address) {
    return hsa_amd_memory_pool_allocate(region, size, 0, address);
}

hsa_status_t hsa_amd_memory_pool_free(void *address) {
    void (*on_free)(void *, void *);
    void *data;
    {
        ENTER();
        REQUIRE(address, HSA_STATUS_SUCCESS);
        struct buffer *buffer = buffer_at(address, BUFFER_DEVICE);
        buffer = buffer ? buffer : buffer_at(address, BUFFER_HOST);
        REQUIRE(buffer, HSA_STATUS_ERROR_INVALID_ALLOCATION);
        on_free = buffer->on_free;
        data = buffer->on_free_data;
        remove_buffer(buffer);
    }
    if (on_free)
        on_free(address, data);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_free(void *address) { return hsa_amd_memory_pool_free(address); }

hsa_status_t hsa_amd_register_deallocation_callback(void *address,
                                                    hsa_amd_deallocation_callback_t callback,
                                                    void *data) {
    ENTER();
    struct buffer *buffer = find_buffer(address);
    REQUIRE(buffer, HSA_STATUS_ERROR_INVALID_ALLOCATION);
    buffer->on_free = callback;
    buffer->on_free_data = data;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_deregister_deallocation_callback(void *address,
                                                      hsa_amd_deallocation_callback_t callback) {
    (void)callback;
    return hsa_amd_register_deallocation_callback(address, NULL, NULL)
               ? HSA_STATUS_ERROR_INVALID_ARGUMENT
               : HSA_STATUS_SUCCESS;
}

static int pointer_type(const struct buffer *buffer) {
    if (buffer->kind == BUFFER_REGISTERED)
        return HSA_EXT_POINTER_TYPE_LOCKED;
    return buffer->kind == BUFFER_IMPORT ? HSA_EXT_POINTER_TYPE_IPC : HSA_EXT_POINTER_TYPE_HSA;
}

hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info,
                                  void *(*allocate)(size_t), uint32_t *agent_count,
                                  hsa_agent_t **agents) {
    ENTER();
    const struct buffer *buffer = find_buffer(address);
    info->type = buffer ? pointer_type(buffer) : HSA_EXT_POINTER_TYPE_UNKNOWN;
    REQUIRE(buffer, HSA_STATUS_SUCCESS);
    info->agentBaseAddress = buffer->address;
    info->hostBaseAddress = buffer->device == ON_HOST ? buffer->address : NULL;
    info->sizeInBytes = buffer->size_bytes;
    info->userData = NULL;
    info->agentOwner = AGENT_OF(buffer->device);
    if (info->size >= sizeof *info)
        info->global_flags = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    REQUIRE(allocate && agent_count && agents, HSA_STATUS_SUCCESS);
    *agents = allocate(sizeof **agents);
    REQUIRE(*agents, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    **agents = info->agentOwner;
    *agent_count = 1;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock(void *address, size_t size, hsa_agent_t *agents, int agent_count,
                                 void **for_agents) {
    (void)agents, (void)agent_count;
    ENTER();
    REQUIRE(address && size && for_agents, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    *for_agents = register_buffer(address, size)->address;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void *address, size_t size, hsa_agent_t *agents,
                                         int agent_count, hsa_amd_memory_pool_t pool,
                                         uint32_t flags, void **for_agents) {
    (void)pool, (void)flags;
    return hsa_amd_memory_lock(address, size, agents, agent_count, for_agents);
}

hsa_status_t hsa_amd_memory_unlock(void *address) {
    ENTER();
    struct buffer *buffer = buffer_at(address, BUFFER_REGISTERED);
    REQUIRE(buffer, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    remove_buffer(buffer);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_address_reserve(void **address, size_t size, uint64_t wanted,
                                          uint64_t flags) {
    (void)wanted, (void)flags;
    *address = (void *)reserve_addresses(size, PROT_NONE);
    return *address ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_vmem_address_free(void *address, size_t size) {
    return munmap(address, size) ? HSA_STATUS_ERROR_INVALID_ALLOCATION : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t pool, size_t size, int type,
                                        uint64_t flags, hsa_amd_vmem_alloc_handle_t *handle) {
    (void)type, (void)flags;
    ENTER();
    int device = DEVICE_OF_POOL(pool);
    REQUIRE(size && is_agent(pool >> 4) && device != ON_HOST, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    *handle = (uint64_t)create_physical(device, size);
    return *handle ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_vmem_handle_release(hsa_amd_vmem_alloc_handle_t handle) {
    ENTER();
    REQUIRE(handle, HSA_STATUS_ERROR_INVALID_ALLOCATION);
    release_physical((struct physical *)handle);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_retain_alloc_handle(hsa_amd_vmem_alloc_handle_t *handle, void *address) {
    ENTER();
    const struct buffer *buffer = buffer_at(address, BUFFER_MAPPED);
    REQUIRE(buffer, HSA_STATUS_ERROR_INVALID_ALLOCATION);
    buffer->physical->references++;
    *handle = (uint64_t)buffer->physical;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_map(void *address, size_t size, size_t offset,
                              hsa_amd_vmem_alloc_handle_t handle, uint64_t flags) {
    (void)flags;
    ENTER();
    return handle && !offset && map_physical((struct physical *)handle, address, size)
               ? HSA_STATUS_SUCCESS
               : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_amd_vmem_unmap(void *address, size_t size) {
    ENTER();
    return unmap_range(address, size) ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ALLOCATION;
}
