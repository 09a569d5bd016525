#include "port.h"
#include "ze_abi.h"

#include <unistd.h>

#define DO(call) RETURN(call, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)

static void *driver, *devices[2], *device, *context, *list;
static const ze_device_mem_alloc_desc_t plain = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
static const uint64_t no_options[8];

CUresult cuInit(unsigned flags) {
    DO(zeInit(0) || zeDriverGet(&(uint32_t){1}, &driver) ||
       zeDeviceGet(driver, &(uint32_t){2}, devices));
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    DO(zeCommandQueueCreate(context, device, no_options, (void **)stream));
}

CUresult cuStreamDestroy_v2(CUstream stream) { DO(zeCommandQueueDestroy(stream)); }

CUresult cuDevicePrimaryCtxRetain(CUcontext *made, CUdevice number) {
    device = devices[number];
    DO(zeContextCreate(driver, no_options, &context) ||
       zeCommandListCreateImmediate(context, device, no_options, &list));
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    DO(zeMemAllocDevice(context, &plain, size, 0, device, (void **)address));
}

CUresult unseen_cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    __typeof__(zeMemAllocDevice) *allocate = unseen("libze_loader.so.1", "zeMemAllocDevice");
    return allocate(context, &plain, size, 0, device, (void **)address);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
    DO(zeMemAllocShared(context, &plain, no_options, size, 0, device, (void **)address));
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    DO(address ? zeMemFree(context, (void *)address) : 0);
}

CUresult cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    DO(zeMemAllocHost(context, no_options, size, 0, address));
}

CUresult cuMemFreeHost(void *address) { DO(zeMemFreeExt(context, no_options, address)); }

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    zes_mem_state_t state = {0};
    CUresult result = zesMemoryGetState(device, &state);
    *free_bytes = state.free;
    *total_bytes = state.size;
    return result;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    DO(zeCommandListAppendMemoryFill(list, (void *)to, &value, 1, count, NULL, 0, NULL));
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    DO(zeMemGetIpcHandle(context, (void *)address, (ze_ipc_mem_handle_t *)handle));
}

/* The handle goes over as it is, so the driver fetches the exporter's descriptor. */
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    ze_ipc_mem_handle_t given;
    memcpy(&given, &handle, sizeof given);
    DO(zeMemOpenIpcHandle(context, device, given, 0, (void **)address));
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
    DO(zeMemCloseIpcHandle(context, (void *)address));
}

static void *extension(const char *name) {
    void *function = NULL;
    zeDriverGetExtensionFunctionAddress(driver, name, &function);
    return function;
}

CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags) {
    int (*import)(void *, void *, size_t) = extension("zexDriverImportExternalPointer");
    DO(import(driver, address, size));
}

CUresult cuMemHostUnregister(void *address) {
    int (*release)(void *, void *) = extension("zexDriverReleaseImportedPointer");
    DO(release(driver, address));
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish,
                             uint64_t flags) {
    DO(zeVirtualMemReserve(context, (void *)wish, size, (void **)address));
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    DO(zeVirtualMemFree(context, (void *)address, size));
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, uint64_t flags) {
    ze_physical_mem_desc_t description = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, NULL, 0, size};
    DO(zePhysicalMemCreate(context, device, &description, (void **)handle));
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    DO(zePhysicalMemDestroy(context, (void *)handle));
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, uint64_t flags) {
    DO(zeVirtualMemMap(context, (void *)address, size, (void *)handle, offset, 1));
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    DO(zeVirtualMemUnmap(context, (void *)address, size));
}

/* The driver keeps its descriptor, and the cases close theirs. */
CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle, int type,
                                      uint64_t flags) {
    ze_external_memory_export_fd_t export = {.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD};
    ze_base_desc_t properties = {0, &export};
    CUresult result = zePhysicalMemGetProperties(context, (void *)handle, &properties);
    *(int *)shared = dup(export.fd);
    return result;
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared,
                                        int type) {
    ze_external_memory_import_fd_t import = {.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD,
                                             .fd = (int)(intptr_t)shared};
    ze_physical_mem_desc_t description = {ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, &import, 0, 0};
    DO(zePhysicalMemCreate(context, device, &description, (void **)handle));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    DO(zeModuleCreate(context, device, no_options, module, NULL));
}

CUresult cuModuleUnload(CUmodule module) { DO(zeModuleDestroy(module)); }

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    DO(zeEventPoolCreate(context, no_options, 1, &device, event));
}

CUresult cuEventDestroy_v2(CUevent event) { DO(zeEventPoolDestroy(event)); }

CUresult unseen_cuMemGetHandleForAddressRange(int *descriptor, void *address, size_t size) {
    __typeof__(zeMemGetAllocProperties) *describe =
        unseen("libze_loader.so.1", "zeMemGetAllocProperties");
    ze_external_memory_export_fd_t export = {.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD};
    ze_memory_allocation_properties_t properties = {.pNext = &export};
    return describe(context, address, &properties, NULL) || (*descriptor = dup(export.fd)) < 0;
}
