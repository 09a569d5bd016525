/* The part of the binary interface of AMD's HSA runtime that gpuleak uses, so that no SDK is
 * needed. A handle that the real headers wrap in a struct is a plain word here, which travels
 * alike. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int hsa_status_t;
typedef uint64_t hsa_agent_t, hsa_amd_memory_pool_t, hsa_region_t, hsa_signal_t, hsa_isa_t;
typedef uint64_t hsa_amd_vmem_alloc_handle_t, hsa_executable_t;
typedef void (*hsa_amd_deallocation_callback_t)(void *address, void *data);

typedef struct {
    uint32_t handle[8];
} hsa_amd_ipc_memory_t;

typedef struct {
    uint32_t size;
    int type;
    void *agentBaseAddress, *hostBaseAddress;
    size_t sizeInBytes;
    void *userData;
    hsa_agent_t agentOwner;
    uint32_t global_flags;
} hsa_amd_pointer_info_t;

typedef struct {
    uint32_t type, features;
    void *base_address;
    hsa_signal_t doorbell_signal;
    uint32_t size, reserved1;
    uint64_t id;
} hsa_queue_t;

enum {
    HSA_STATUS_SUCCESS = 0,
    HSA_STATUS_ERROR = 0x1000,
    HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001,
    HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003,
    HSA_STATUS_ERROR_INVALID_AGENT = 0x1004,
    HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008,
    HSA_STATUS_ERROR_NOT_INITIALIZED = 0x100b,

    HSA_SYSTEM_INFO_VERSION_MAJOR = 0,
    HSA_SYSTEM_INFO_VERSION_MINOR = 1,
    HSA_SYSTEM_INFO_TIMESTAMP = 2,
    HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3,
    HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED = 0x201,
    HSA_AMD_SYSTEM_INFO_DMABUF_SUPPORTED = 0x204,
    HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED = 0x205,
    HSA_AMD_SYSTEM_INFO_XNACK_ENABLED = 0x206,

    HSA_AGENT_INFO_NAME = 0,
    HSA_AGENT_INFO_WAVEFRONT_SIZE = 6,
    HSA_AGENT_INFO_WORKGROUP_MAX_DIM = 7,
    HSA_AGENT_INFO_WORKGROUP_MAX_SIZE = 8,
    HSA_AGENT_INFO_QUEUE_MAX_SIZE = 14,
    HSA_AGENT_INFO_DEVICE = 17,
    HSA_AGENT_INFO_CACHE_SIZE = 18,
    HSA_AGENT_INFO_EXTENSIONS = 20,
    HSA_AGENT_INFO_VERSION_MAJOR = 21,
    HSA_AGENT_INFO_VERSION_MINOR = 22,
    HSA_AMD_AGENT_INFO_CACHELINE_SIZE = 0xa001,
    HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xa002,
    HSA_AMD_AGENT_INFO_BDFID = 0xa006,
    HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xa009,
    HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU = 0xa00a,
    HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU = 0xa00b,
    HSA_AMD_AGENT_INFO_HDP_FLUSH = 0xa00e,
    HSA_AMD_AGENT_INFO_DOMAIN = 0xa00f,
    HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES = 0xa010,
    HSA_AMD_AGENT_INFO_UUID = 0xa011,
    HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS = 0xa013,
    HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT = 0xa014,
    HSA_AMD_AGENT_INFO_MEMORY_AVAIL = 0xa015,
    HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY = 0xa016,
    HSA_AMD_AGENT_INFO_NEAREST_CPU = 0xa113,
    HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES = 0xa114,
    HSA_DEVICE_TYPE_CPU = 0,
    HSA_DEVICE_TYPE_GPU = 1,
    HSA_ISA_INFO_NAME_LENGTH = 0,
    HSA_ISA_INFO_NAME = 1,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK = 15,
    HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT = 22,

    HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0,
    HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1,
    HSA_AMD_MEMORY_POOL_INFO_SIZE = 2,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE = 6,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT = 7,
    HSA_AMD_MEMORY_POOL_INFO_ACCESSIBLE_BY_ALL = 15,
    HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE = 18,
    HSA_AMD_SEGMENT_GLOBAL = 0,
    HSA_AMD_SEGMENT_GROUP = 3,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2,
    HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4,
    HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0,
    HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS = 1,
    HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT = 2,

    HSA_EXT_POINTER_TYPE_UNKNOWN = 0,
    HSA_EXT_POINTER_TYPE_HSA = 1,
    HSA_EXT_POINTER_TYPE_LOCKED = 2,
    HSA_EXT_POINTER_TYPE_IPC = 4,
};

#pragma GCC visibility push(default)

hsa_status_t hsa_init(void);
hsa_status_t hsa_shut_down(void);
hsa_status_t hsa_status_string(hsa_status_t status, const char **text);
hsa_status_t hsa_system_get_info(int attribute, void *value);
hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data);
hsa_status_t hsa_agent_get_info(hsa_agent_t agent, int attribute, void *value);
hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *),
                                    void *data);
hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, int attribute, void *value);
hsa_status_t hsa_amd_agent_iterate_memory_pools(
    hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data);
hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, int attribute, void *value);
hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                int attribute, void *value);

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t flags,
                                          void **address);
hsa_status_t hsa_amd_memory_pool_free(void *address);
hsa_status_t hsa_memory_allocate(hsa_region_t region, size_t size, void **address);
hsa_status_t hsa_memory_free(void *address);
hsa_status_t hsa_amd_pointer_info(const void *address, hsa_amd_pointer_info_t *info,
                                  void *(*allocate)(size_t), uint32_t *agent_count,
                                  hsa_agent_t **agents);
hsa_status_t hsa_amd_register_deallocation_callback(void *address,
                                                    hsa_amd_deallocation_callback_t callback,
                                                    void *data);
hsa_status_t hsa_amd_deregister_deallocation_callback(void *address,
                                                      hsa_amd_deallocation_callback_t callback);
hsa_status_t hsa_amd_memory_lock(void *address, size_t size, hsa_agent_t *agents, int agent_count,
                                 void **for_agents);
hsa_status_t hsa_amd_memory_lock_to_pool(void *address, size_t size, hsa_agent_t *agents,
                                         int agent_count, hsa_amd_memory_pool_t pool,
                                         uint32_t flags, void **for_agents);
hsa_status_t hsa_amd_memory_unlock(void *address);

hsa_status_t hsa_amd_ipc_memory_create(void *address, size_t size, hsa_amd_ipc_memory_t *handle);
hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t *handle, size_t size,
                                       uint32_t agent_count, const hsa_agent_t *agents,
                                       void **address);
hsa_status_t hsa_amd_ipc_memory_detach(void *address);
hsa_status_t hsa_amd_portable_export_dmabuf(const void *address, size_t size, int *descriptor,
                                            uint64_t *offset);
hsa_status_t hsa_amd_portable_close_dmabuf(int descriptor);

hsa_status_t hsa_amd_vmem_address_reserve(void **address, size_t size, uint64_t wanted,
                                          uint64_t flags);
hsa_status_t hsa_amd_vmem_address_free(void *address, size_t size);
hsa_status_t hsa_amd_vmem_handle_create(hsa_amd_memory_pool_t pool, size_t size, int type,
                                        uint64_t flags, hsa_amd_vmem_alloc_handle_t *handle);
hsa_status_t hsa_amd_vmem_handle_release(hsa_amd_vmem_alloc_handle_t handle);
hsa_status_t hsa_amd_vmem_retain_alloc_handle(hsa_amd_vmem_alloc_handle_t *handle, void *address);
hsa_status_t hsa_amd_vmem_map(void *address, size_t size, size_t offset,
                              hsa_amd_vmem_alloc_handle_t handle, uint64_t flags);
hsa_status_t hsa_amd_vmem_unmap(void *address, size_t size);
hsa_status_t hsa_amd_vmem_export_shareable_handle(int *descriptor,
                                                  hsa_amd_vmem_alloc_handle_t handle,
                                                  uint64_t flags);
hsa_status_t hsa_amd_vmem_import_shareable_handle(int descriptor,
                                                  hsa_amd_vmem_alloc_handle_t *handle);

hsa_status_t hsa_signal_create(int64_t value, uint32_t consumer_count, const hsa_agent_t *consumers,
                               hsa_signal_t *signal);
hsa_status_t hsa_amd_signal_create(int64_t value, uint32_t consumer_count,
                                   const hsa_agent_t *consumers, uint64_t attributes,
                                   hsa_signal_t *signal);
hsa_status_t hsa_signal_destroy(hsa_signal_t signal);
int64_t hsa_signal_load_relaxed(hsa_signal_t signal);
void hsa_signal_store_relaxed(hsa_signal_t signal, int64_t value);
void hsa_signal_add_relaxed(hsa_signal_t signal, int64_t value);
void hsa_signal_subtract_relaxed(hsa_signal_t signal, int64_t value);
hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, int condition, int64_t value,
                                          bool (*function)(int64_t, void *), void *data);
int64_t hsa_signal_wait_scacquire(hsa_signal_t signal, int condition, int64_t value,
                                  uint64_t timeout, int wait_state);
hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, uint32_t type,
                              void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                              uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue);
hsa_status_t hsa_queue_destroy(hsa_queue_t *queue);
uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t *queue, uint64_t count);
uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue);
uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue);
hsa_status_t hsa_executable_create_alt(int profile, int rounding, const char *options,
                                       hsa_executable_t *executable);
hsa_status_t hsa_executable_destroy(hsa_executable_t executable);
hsa_status_t hsa_executable_symbol_get_info(uint64_t symbol, int attribute, void *value);
hsa_status_t hsa_memory_copy(void *to, const void *from, size_t size);
hsa_status_t hsa_amd_memory_fill(void *to, uint32_t value, size_t count);
hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from,
                                       hsa_agent_t from_agent, size_t size, uint32_t wait_count,
                                       const hsa_signal_t *waits, hsa_signal_t done);
hsa_status_t hsa_amd_memory_async_copy_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                                                 hsa_agent_t from_agent, size_t size,
                                                 uint32_t wait_count, const hsa_signal_t *waits,
                                                 hsa_signal_t done, int engine, bool is_forced);
hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t to, hsa_agent_t from, uint32_t *engines);

#pragma GCC visibility pop
