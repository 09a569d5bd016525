/* Allocations, their sharing, and virtual memory. */
#include "runtime.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* As Intel's driver has it from release 25.35. */
struct __attribute__((packed)) handle {
    int32_t descriptor, unused;
    uint64_t pool_offset;
    int32_t exporter;
    uint8_t types[2];
    int32_t exporters_descriptor;
};

static int *chained_descriptor(const void *chain, int type) {
    for (const ze_base_desc_t *link = chain; link; link = link->pNext)
        if (link->stype == type)
            return &((ze_external_memory_export_fd_t *)link)->fd;
    return NULL;
}

static ze_result_t hand_out(struct buffer *buffer, const void *context, void **address) {
    REQUIRE(buffer, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
    buffer->context = context;
    *address = buffer->address;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t import(void *context, int descriptor, uint64_t offset, void **address) {
    uint64_t size_bytes;
    block_id block = import_block(descriptor, &size_bytes);
    REQUIRE(block, ZE_RESULT_ERROR_INVALID_ARGUMENT);
    return hand_out(import_buffer(block, size_bytes, offset, size_bytes - offset), context,
                    address);
}

ze_result_t zeMemAllocDevice(void *context, const ze_device_mem_alloc_desc_t *description,
                             size_t size, size_t alignment, void *device, void **address) {
    (void)alignment;
    ENTER();
    REQUIRE_DEVICE(device);
    REQUIRE(size, ZE_RESULT_ERROR_INVALID_SIZE);
    const int *from = chained_descriptor(description, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD);
    if (from)
        return import(context, *from, 0, address);
    return hand_out(allocate_buffer(BUFFER_DEVICE, number_of(device), size, PAGE_BYTES), context,
                    address);
}

ze_result_t zeMemAllocHost(void *context, const void *description, size_t size, size_t alignment,
                           void **address) {
    (void)description, (void)alignment;
    ENTER();
    return hand_out(allocate_buffer(BUFFER_HOST, ON_HOST, size, 0), context, address);
}

ze_result_t zeMemAllocShared(void *context, const ze_device_mem_alloc_desc_t *description,
                             const void *host_description, size_t size, size_t alignment,
                             void *device, void **address) {
    (void)description, (void)host_description, (void)alignment;
    ENTER();
    return hand_out(allocate_buffer(BUFFER_MANAGED, device ? number_of(device) : ON_HOST, size, 0),
                    context, address);
}

/* The driver treats a close as a free. */
ze_result_t zeMemCloseIpcHandle(void *context, const void *address) {
    (void)context;
    ENTER();
    struct buffer *buffer = find_buffer(address);
    REQUIRE(buffer && buffer->span && buffer->address == address, ZE_RESULT_ERROR_INVALID_ARGUMENT);
    remove_buffer(buffer);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemFree(void *context, void *address) {
    return zeMemCloseIpcHandle(context, address);
}

ze_result_t zeMemFreeExt(void *context, const void *description, void *address) {
    (void)description;
    return zeMemCloseIpcHandle(context, address);
}

ze_result_t zeMemGetAddressRange(void *context, const void *address, void **base, size_t *size) {
    (void)context;
    ENTER();
    const struct buffer *buffer = find_buffer(address);
    REQUIRE(buffer, ZE_RESULT_ERROR_INVALID_ARGUMENT);
    if (base)
        *base = buffer->address;
    if (size)
        *size = buffer->size_bytes;
    return ZE_RESULT_SUCCESS;
}

static int own_descriptor(int *kept, block_id block) {
    return *kept = *kept < 0 ? export_block(block) : *kept;
}

static int memory_type(const struct buffer *buffer) {
    if (!buffer || buffer->kind == BUFFER_REGISTERED)
        return ZE_MEMORY_TYPE_UNKNOWN;
    if (buffer->kind == BUFFER_MANAGED)
        return ZE_MEMORY_TYPE_SHARED;
    return buffer->kind == BUFFER_HOST ? ZE_MEMORY_TYPE_HOST : ZE_MEMORY_TYPE_DEVICE;
}

ze_result_t zeMemGetAllocProperties(void *context, const void *address,
                                    ze_memory_allocation_properties_t *properties, void **device) {
    (void)context;
    ENTER();
    struct buffer *buffer = find_buffer(address);
    properties->type = memory_type(buffer);
    properties->id = buffer ? buffer->serial : 0;
    properties->pageSize = PAGE_BYTES;
    if (device)
        *device = buffer && buffer->device != ON_HOST ? &devices[buffer->device] : NULL;
    int *wanted =
        chained_descriptor(properties->pNext, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD);
    REQUIRE(wanted, ZE_RESULT_SUCCESS);
    REQUIRE(buffer && block_of(buffer), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    *wanted = own_descriptor(&buffer->descriptor, block_of(buffer));
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemGetIpcHandle(void *context, const void *address, ze_ipc_mem_handle_t *handle) {
    (void)context;
    ENTER();
    struct buffer *buffer = find_buffer(address);
    REQUIRE(buffer && buffer->kind == BUFFER_DEVICE, ZE_RESULT_ERROR_INVALID_ARGUMENT);
    int descriptor = own_descriptor(&buffer->descriptor, block_of(buffer));
    REQUIRE(descriptor >= 0, ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY);
    buffer->exports++;
    struct handle made = {descriptor, 0,   buffer->address - buffer->span->base,
                          getpid(),   {0}, descriptor};
    memset(handle, 0, sizeof *handle);
    memcpy(handle, &made, sizeof made);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemPutIpcHandle(void *context, ze_ipc_mem_handle_t handle) {
    (void)context;
    ENTER();
    for (struct buffer *each = buffers; each; each = each->next) {
        if (!each->exports || each->descriptor != ((const struct handle *)&handle)->descriptor)
            continue;
        if (!--each->exports) {
            close(each->descriptor);
            each->descriptor = -1;
        }
    }
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeMemOpenIpcHandle(void *context, void *device, ze_ipc_mem_handle_t handle,
                               uint32_t flags, void **address) {
    (void)flags;
    ENTER();
    REQUIRE_DEVICE(device);
    const struct handle *given = (const void *)&handle;
    if (given->exporter <= 0 || given->descriptor != given->exporters_descriptor)
        return import(context, given->descriptor, given->pool_offset, address);
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", given->exporter, given->descriptor);
    int fetched = open(path, O_RDONLY | O_CLOEXEC);
    ze_result_t result = import(context, fetched, given->pool_offset, address);
    close(fetched);
    return result;
}

ze_result_t get_ipc_handles(void *context, const void *address, uint32_t *count,
                            ze_ipc_mem_handle_t *handles) {
    *count = 1;
    return handles ? zeMemGetIpcHandle(context, address, handles) : ZE_RESULT_SUCCESS;
}

ze_result_t open_ipc_handles(void *context, void *device, uint32_t count,
                             ze_ipc_mem_handle_t *handles, uint32_t flags, void **address) {
    REQUIRE(count == 1, ZE_RESULT_ERROR_INVALID_ARGUMENT);
    return zeMemOpenIpcHandle(context, device, *handles, flags, address);
}

ze_result_t import_pointer(void *driver, void *address, size_t size) {
    (void)driver;
    ENTER();
    register_buffer(address, size);
    return ZE_RESULT_SUCCESS;
}

ze_result_t release_pointer(void *driver, void *address) {
    (void)driver;
    ENTER();
    struct buffer *buffer = buffer_at(address, BUFFER_REGISTERED);
    REQUIRE(buffer, ZE_RESULT_ERROR_INVALID_ARGUMENT);
    remove_buffer(buffer);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeVirtualMemQueryPageSize(void *context, void *device, size_t size,
                                      size_t *page_bytes) {
    (void)context, (void)device;
    *page_bytes = size < GRANULE_BYTES ? PAGE_BYTES : GRANULE_BYTES;
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeVirtualMemReserve(void *context, const void *wanted, size_t size, void **address) {
    (void)context, (void)wanted;
    *address = (void *)reserve_addresses(size, PROT_NONE);
    return *address ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

ze_result_t zeVirtualMemFree(void *context, const void *address, size_t size) {
    (void)context;
    return munmap((void *)address, size) ? ZE_RESULT_ERROR_INVALID_ARGUMENT : ZE_RESULT_SUCCESS;
}

ze_result_t zePhysicalMemCreate(void *context, void *device, ze_physical_mem_desc_t *description,
                                void **handle) {
    (void)context;
    ENTER();
    REQUIRE_DEVICE(device);
    const int *from = chained_descriptor(description, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD);
    *handle = from ? import_physical(*from) : create_physical(number_of(device), description->size);
    REQUIRE(!*handle, ZE_RESULT_SUCCESS);
    return from ? ZE_RESULT_ERROR_INVALID_ARGUMENT : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

ze_result_t zePhysicalMemGetProperties(void *context, void *handle, ze_base_desc_t *properties) {
    (void)context;
    ENTER();
    struct physical *physical = handle;
    int *wanted =
        chained_descriptor(properties->pNext, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD);
    if (wanted)
        *wanted = own_descriptor(&physical->descriptor, physical->block);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zePhysicalMemDestroy(void *context, void *handle) {
    (void)context;
    ENTER();
    REQUIRE(handle, ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
    release_physical(handle);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeVirtualMemMap(void *context, const void *address, size_t size, void *handle,
                            size_t offset, int access) {
    (void)context, (void)access;
    ENTER();
    return handle && !offset && map_physical(handle, (void *)address, size)
               ? ZE_RESULT_SUCCESS
               : ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

ze_result_t zeVirtualMemUnmap(void *context, const void *address, size_t size) {
    (void)context;
    ENTER();
    unmap_range(address, size);
    return ZE_RESULT_SUCCESS;
}
