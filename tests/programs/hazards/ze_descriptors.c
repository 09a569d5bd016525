/* Shares through Level Zero's dma-buf extensions. The peer gets a small and a large buffer each
 * round, under descriptor numbers of its own, and keeps the small one. With "handle" it puts its
 * copy into an otherwise empty handle, as libfabric does. */
#include "virtual.h"
#include "ze_abi.h"

static void *context, *device;
static bool by_handle;

static void start_level_zero(void) {
    void *driver;
    CHECK(zeDriverGet(&(uint32_t){1}, &driver) || zeDeviceGet(driver, &(uint32_t){1}, &device) ||
          zeContextCreate(driver, NULL, &context));
}

static void import(int link) {
    ze_external_memory_import_fd_t from = {.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD};
    ze_device_mem_alloc_desc_t description = {.pNext = &from};
    start_level_zero();
    for (int count = 0; (from.fd = pass_descriptor(link, -1)) >= 0; count++) {
        ze_ipc_mem_handle_t handle = {{0}};
        void *mapping;
        memcpy(&handle, &from.fd, sizeof from.fd);
        CHECK(by_handle ? zeMemOpenIpcHandle(context, device, handle, 0, &mapping)
                        : zeMemAllocDevice(context, &description, MIB, 0, device, &mapping));
        CHECK(close(from.fd) || (count % 2 && zeMemFree(context, mapping)));
        tell(link);
    }
}

static void *share(int link, size_t size) {
    ze_external_memory_export_fd_t to = {.stype = ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD};
    ze_memory_allocation_properties_t properties = {0};
    void *buffer;
    CHECK(zeMemAllocDevice(context, &(ze_device_mem_alloc_desc_t){0}, size, 0, device, &buffer));
    CHECK(zeMemGetAllocProperties(context, buffer, &properties, NULL));
    properties.pNext = &to;
    CHECK(zeMemGetAllocProperties(context, buffer, &properties, NULL));
    pass_descriptor(link, to.fd);
    await(link);
    return buffer;
}

int main(int argc, char **argv) {
    by_handle = argc > 1 && !strcmp(argv[1], "handle");
    struct peer peer = start_peer(import);
    start_level_zero();
    EACH_ROUND {
        CHECK(zeMemFree(context, share(peer.link, 6 * MIB))); /* small */
        CHECK(zeMemFree(context, share(peer.link, 8 * MIB)));
    }
    return finish(peer);
}
