/* The part of the binary interface of Intel's Level Zero that gpuleak uses, so that no SDK is
 * needed. Each of its handles is a pointer. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef int ze_result_t;

/* What each link of a chain of extensions begins with. */
typedef struct {
    int stype;
    const void *pNext;
} ze_base_desc_t;

typedef struct {
    char data[64];
} ze_ipc_mem_handle_t;

typedef struct {
    int stype;
    const void *pNext;
    uint32_t flags;
    int fd;
} ze_external_memory_import_fd_t, ze_external_memory_export_fd_t;

typedef struct {
    int stype;
    const void *pNext;
    uint32_t flags, ordinal;
} ze_device_mem_alloc_desc_t;

typedef struct {
    int stype;
    const void *pNext;
    uint32_t flags;
    size_t size;
} ze_physical_mem_desc_t;

typedef struct {
    int stype;
    void *pNext;
    int type;
    uint64_t id, pageSize;
} ze_memory_allocation_properties_t;

typedef struct {
    uint32_t domain, bus, device, function;
} ze_pci_address_ext_t;

typedef struct {
    int stype;
    void *pNext;
    ze_pci_address_ext_t address;
    uint64_t maxSpeed[2];
} ze_pci_ext_properties_t;

typedef struct {
    int stype;
    void *pNext;
    int type;
    uint32_t vendorId, deviceId, flags, subdeviceId, coreClockRate;
    uint64_t maxMemAllocSize;
    uint32_t maxHardwareContexts, maxCommandQueuePriority, numThreadsPerEU, physicalEUSimdWidth;
    uint32_t numEUsPerSubslice, numSubslicesPerSlice, numSlices;
    uint64_t timerResolution;
    uint32_t timestampValidBits, kernelTimestampValidBits;
    unsigned char uuid[16];
    char name[256];
} ze_device_properties_t;

typedef struct {
    int stype;
    void *pNext;
    uint32_t flags;
    size_t maxMemoryFillPatternSize;
    uint32_t numQueues;
} ze_command_queue_group_properties_t;

typedef struct {
    int stype;
    void *pNext;
    ze_device_properties_t core;
    uint32_t numSubdevices;
    char serialNumber[64], boardNumber[64], brandName[64], modelName[64], vendorName[64];
    char driverVersion[64];
} zes_device_properties_t;

typedef struct {
    int stype;
    void *pNext;
    ze_pci_address_ext_t address;
    uint64_t maxSpeed[2];
    uint8_t haveBandwidthCounters, havePacketCounters, haveReplayCounters;
} zes_pci_properties_t;

typedef struct {
    int stype;
    const void *pNext;
    int health;
    uint64_t free, size;
} zes_mem_state_t;

typedef struct {
    int stype;
    const void *pNext;
    uint32_t processId;
    uint64_t memSize, sharedSize;
    uint32_t engines;
} zes_process_state_t;

enum {
    ZE_RESULT_SUCCESS = 0,
    ZE_RESULT_ERROR_DEVICE_LOST = 0x70000001,
    ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY = 0x70000003,
    ZE_RESULT_ERROR_UNINITIALIZED = 0x78000001,
    ZE_RESULT_ERROR_UNSUPPORTED_FEATURE = 0x78000003,
    ZE_RESULT_ERROR_INVALID_ARGUMENT = 0x78000004,
    ZE_RESULT_ERROR_INVALID_NULL_HANDLE = 0x78000005,
    ZE_RESULT_ERROR_INVALID_NULL_POINTER = 0x78000007,
    ZE_RESULT_ERROR_INVALID_SIZE = 0x78000008,

    ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15,
    ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES = 0x17,
    ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD = 0x19,
    ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD = 0x1a,
    ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC = 0x20,
    ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES = 0x10008,

    ZE_DEVICE_TYPE_GPU = 1,
    ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST = 2,
    ZE_MEMORY_TYPE_UNKNOWN = 0,
    ZE_MEMORY_TYPE_HOST = 1,
    ZE_MEMORY_TYPE_DEVICE = 2,
    ZE_MEMORY_TYPE_SHARED = 3,
};

#pragma GCC visibility push(default)

ze_result_t zeInit(uint32_t flags);
ze_result_t zeInitDrivers(uint32_t *count, void **drivers, void *description);
ze_result_t zeDriverGet(uint32_t *count, void **drivers);
ze_result_t zeDriverGetApiVersion(void *driver, int *version);
ze_result_t zeDriverGetExtensionFunctionAddress(void *driver, const char *name, void **function);
ze_result_t zeDeviceGet(void *driver, uint32_t *count, void **devices);
ze_result_t zeDeviceGetSubDevices(void *device, uint32_t *count, void **devices);
ze_result_t zeDeviceGetProperties(void *device, ze_device_properties_t *properties);
ze_result_t zeDevicePciGetPropertiesExt(void *device, ze_pci_ext_properties_t *properties);
ze_result_t zeDeviceGetCommandQueueGroupProperties(void *device, uint32_t *count,
                                                   ze_command_queue_group_properties_t *groups);
ze_result_t zeDeviceCanAccessPeer(void *device, void *peer, uint8_t *can);
ze_result_t zeContextCreate(void *driver, const void *description, void **context);
ze_result_t zeContextDestroy(void *context);

ze_result_t zeMemAllocDevice(void *context, const ze_device_mem_alloc_desc_t *description,
                             size_t size, size_t alignment, void *device, void **address);
ze_result_t zeMemAllocHost(void *context, const void *description, size_t size, size_t alignment,
                           void **address);
ze_result_t zeMemAllocShared(void *context, const ze_device_mem_alloc_desc_t *description,
                             const void *host_description, size_t size, size_t alignment,
                             void *device, void **address);
ze_result_t zeMemFree(void *context, void *address);
ze_result_t zeMemFreeExt(void *context, const void *description, void *address);
ze_result_t zeMemGetAddressRange(void *context, const void *address, void **base, size_t *size);
ze_result_t zeMemGetAllocProperties(void *context, const void *address,
                                    ze_memory_allocation_properties_t *properties, void **device);
ze_result_t zeMemGetIpcHandle(void *context, const void *address, ze_ipc_mem_handle_t *handle);
ze_result_t zeMemPutIpcHandle(void *context, ze_ipc_mem_handle_t handle);
ze_result_t zeMemOpenIpcHandle(void *context, void *device, ze_ipc_mem_handle_t handle,
                               uint32_t flags, void **address);
ze_result_t zeMemCloseIpcHandle(void *context, const void *address);

ze_result_t zeVirtualMemReserve(void *context, const void *wanted, size_t size, void **address);
ze_result_t zeVirtualMemFree(void *context, const void *address, size_t size);
ze_result_t zeVirtualMemQueryPageSize(void *context, void *device, size_t size, size_t *page_bytes);
ze_result_t zePhysicalMemCreate(void *context, void *device, ze_physical_mem_desc_t *description,
                                void **handle);
ze_result_t zePhysicalMemGetProperties(void *context, void *handle, ze_base_desc_t *properties);
ze_result_t zePhysicalMemDestroy(void *context, void *handle);
ze_result_t zeVirtualMemMap(void *context, const void *address, size_t size, void *handle,
                            size_t offset, int access);
ze_result_t zeVirtualMemUnmap(void *context, const void *address, size_t size);

ze_result_t zeCommandQueueCreate(void *context, void *device, const void *description,
                                 void **queue);
ze_result_t zeCommandQueueDestroy(void *queue);
ze_result_t zeCommandListCreate(void *context, void *device, const void *description, void **list);
ze_result_t zeCommandListCreateImmediate(void *context, void *device, const void *description,
                                         void **list);
ze_result_t zeCommandListDestroy(void *list);
ze_result_t zeCommandListReset(void *list);
ze_result_t zeCommandQueueExecuteCommandLists(void *queue, uint32_t count, void **lists,
                                              void *fence);
ze_result_t zeCommandListAppendMemoryCopy(void *list, void *to, const void *from, size_t size,
                                          void *event, uint32_t wait_count, void **waits);
ze_result_t zeCommandListAppendMemoryFill(void *list, void *to, const void *pattern,
                                          size_t pattern_bytes, size_t size, void *event,
                                          uint32_t wait_count, void **waits);
ze_result_t zeEventPoolCreate(void *context, const void *description, uint32_t device_count,
                              void **devices, void **pool);
ze_result_t zeEventPoolDestroy(void *pool);
ze_result_t zeEventCreate(void *pool, const void *description, void **event);
ze_result_t zeModuleCreate(void *context, void *device, const void *description, void **module,
                           void **log);
ze_result_t zeModuleDestroy(void *module);

ze_result_t zesInit(uint32_t flags);
ze_result_t zesDriverGet(uint32_t *count, void **drivers);
ze_result_t zesDeviceGet(void *driver, uint32_t *count, void **devices);
ze_result_t zesDeviceGetProperties(void *device, zes_device_properties_t *properties);
ze_result_t zesDevicePciGetProperties(void *device, zes_pci_properties_t *properties);
ze_result_t zesDeviceEnumMemoryModules(void *device, uint32_t *count, void **modules);
ze_result_t zesMemoryGetState(void *module, zes_mem_state_t *state);
ze_result_t zesDeviceProcessesGetState(void *device, uint32_t *count,
                                       zes_process_state_t *processes);

#pragma GCC visibility pop
