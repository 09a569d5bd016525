#include "hsa_abi.h"
#include "port.h"

#define DO(call) RETURN(call, HSA_STATUS_ERROR_OUT_OF_RESOURCES)

static hsa_agent_t agents[3], agent;
static hsa_amd_memory_pool_t pool, host_pool;

struct handle {
    hsa_amd_ipc_memory_t hsa;
    size_t size;
};

static hsa_status_t add_agent(hsa_agent_t found, void *count) {
    agents[(*(int *)count)++] = found;
    return 0;
}

static hsa_status_t take_first(hsa_amd_memory_pool_t found, void *into) {
    *(hsa_amd_memory_pool_t *)into = found;
    return 1;
}

CUresult cuInit(unsigned flags) { DO(hsa_init() || hsa_iterate_agents(add_agent, &(int){0})); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    DO(hsa_queue_create(agent, 64, 0, NULL, NULL, 0, 0, (hsa_queue_t **)stream));
}

CUresult cuStreamDestroy_v2(CUstream stream) { DO(hsa_queue_destroy((hsa_queue_t *)stream)); }

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    agent = agents[1 + device];
    hsa_amd_agent_iterate_memory_pools(agent, take_first, &pool);
    hsa_amd_agent_iterate_memory_pools(agents[0], take_first, &host_pool);
    DO(cuStreamCreate((CUstream *)context, 0));
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    DO(hsa_amd_memory_pool_allocate(pool, size, 0, (void **)address));
}

CUresult unseen_cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    __typeof__(hsa_memory_allocate) *allocate =
        unseen("libhsa-runtime64.so.1", "hsa_memory_allocate");
    return allocate(pool, size, (void **)address);
}

CUresult cuMemFree_v2(CUdeviceptr address) { DO(hsa_amd_memory_pool_free((void *)address)); }

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    DO(hsa_memory_allocate(host_pool, size, address));
}

CUresult cuMemFreeHost(void *address) { DO(hsa_memory_free(address)); }

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    DO(hsa_agent_get_info(agent, HSA_AMD_AGENT_INFO_MEMORY_AVAIL, free_bytes) ||
       hsa_amd_memory_pool_get_info(pool, HSA_AMD_MEMORY_POOL_INFO_SIZE, total_bytes));
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    DO(hsa_amd_memory_fill((void *)to, value * 0x01010101U, count / 4));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    hsa_amd_pointer_info_t info = {.size = sizeof info};
    struct handle *made = memset(handle, 0, sizeof *handle);
    hsa_amd_pointer_info((void *)address, &info, NULL, NULL, NULL);
    made->size = info.sizeInBytes;
    DO(hsa_amd_ipc_memory_create(info.agentBaseAddress, made->size, &made->hsa));
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    struct handle given;
    memcpy(&given, &handle, sizeof given);
    DO(hsa_amd_ipc_memory_attach(&given.hsa, given.size, 1, &agent, (void **)address));
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    DO(hsa_amd_ipc_memory_detach((void *)address));
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags) {
    DO(hsa_amd_memory_lock_to_pool(address, size, NULL, 0, host_pool, 0, &(void *){0}));
}

CUresult cuMemHostUnregister(void *address) { DO(hsa_amd_memory_unlock(address)); }

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish,
                             uint64_t flags) {
    DO(hsa_amd_vmem_address_reserve((void **)address, size, wish, 0));
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    DO(hsa_amd_vmem_address_free((void *)address, size));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, uint64_t flags) {
    DO(hsa_amd_vmem_handle_create(pool, size, 0, 0, handle));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    DO(hsa_amd_vmem_handle_release(handle));
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    DO(hsa_amd_vmem_retain_alloc_handle(handle, address));
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, uint64_t flags) {
    DO(hsa_amd_vmem_map((void *)address, size, offset, handle, 0));
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    DO(hsa_amd_vmem_unmap((void *)address, size));
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle, int type,
                                      uint64_t flags) {
    DO(hsa_amd_vmem_export_shareable_handle(shared, handle, 0));
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared,
                                        int type) {
    DO(hsa_amd_vmem_import_shareable_handle((int)(intptr_t)shared, handle));
}

CUresult cuMemGetHandleForAddressRange(void *shared, CUdeviceptr address, size_t size, int type,
                                       uint64_t flags) {
    DO(hsa_amd_portable_export_dmabuf((void *)address, size, shared, &(uint64_t){0}));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    DO(hsa_executable_create_alt(0, 0, NULL, (hsa_executable_t *)module));
}

CUresult cuModuleUnload(CUmodule module) { DO(hsa_executable_destroy((hsa_executable_t)module)); }

CUresult unseen_cuMemGetHandleForAddressRange(int *descriptor, void *address, size_t size) {
    __typeof__(hsa_amd_portable_export_dmabuf) *export =
        unseen("libhsa-runtime64.so.1", "hsa_amd_portable_export_dmabuf");
    return export(address, size, descriptor, &(uint64_t){0});
}
