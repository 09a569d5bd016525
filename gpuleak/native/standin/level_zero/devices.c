/* The driver, its devices and its contexts. */
#include "runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define API_VERSION (1 << 16 | 13)
#define INTEL 0x8086
#define MAX_1100 0x0bda
#define COMPUTES_AND_COPIES 3

int devices[DEVICE_COUNT] = {0, 1};
bool is_started;

ze_result_t list_handles(void *const *all, uint32_t all_count, uint32_t *count, void **into) {
    *count = *count && *count < all_count ? *count : all_count;
    for (uint32_t index = 0; into && index < *count; index++)
        into[index] = all[index];
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeInit(uint32_t flags) {
    (void)flags;
    LOCK_RUNTIME();
    is_started = attach_machine();
    return is_started ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t zeDriverGet(uint32_t *count, void **drivers) {
    ENTER();
    return list_handles((void *[]){&is_started}, 1, count, drivers);
}

ze_result_t zeInitDrivers(uint32_t *count, void **drivers, void *description) {
    (void)description;
    zeInit(0);
    return zeDriverGet(count, drivers);
}

ze_result_t zeDriverGetApiVersion(void *driver, int *version) {
    (void)driver;
    *version = API_VERSION;
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDriverGetExtensionFunctionAddress(void *driver, const char *name, void **function) {
    (void)driver;
    static const struct {
        const char *name;
        void *function;
    } extensions[] = {{"zexMemGetIpcHandles", get_ipc_handles},
                      {"zexMemOpenIpcHandles", open_ipc_handles},
                      {"zexDriverImportExternalPointer", import_pointer},
                      {"zexDriverReleaseImportedPointer", release_pointer}};
    *function = NULL;
    for (size_t index = 0; index < sizeof extensions / sizeof *extensions; index++)
        if (!strcmp(extensions[index].name, name))
            *function = extensions[index].function;
    return *function ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_INVALID_ARGUMENT;
}

/* ZE_AFFINITY_MASK chooses them. */
ze_result_t zeDeviceGet(void *driver, uint32_t *count, void **found) {
    (void)driver;
    const char *mask = getenv("ZE_AFFINITY_MASK");
    void *chosen[DEVICE_COUNT];
    uint32_t chosen_count = 0;
    for (int device = 0; device < DEVICE_COUNT; device++)
        if (!mask || strchr(mask, '0' + device))
            chosen[chosen_count++] = &devices[device];
    return list_handles(chosen, chosen_count, count, found);
}

ze_result_t zeDeviceGetSubDevices(void *device, uint32_t *count, void **found) {
    REQUIRE_DEVICE(device);
    return list_handles(NULL, 0, count, found);
}

void describe_device(int device, ze_device_properties_t *properties) {
    *properties = (ze_device_properties_t){properties->stype,  properties->pNext,
                                           ZE_DEVICE_TYPE_GPU, INTEL,
                                           MAX_1100,           .maxMemAllocSize = DEVICE_BYTES};
    device_uuid(device, properties->uuid);
    snprintf(properties->name, sizeof properties->name, DEVICE_NAME);
}

ze_result_t zeDeviceGetProperties(void *device, ze_device_properties_t *properties) {
    REQUIRE_DEVICE(device);
    describe_device(number_of(device), properties);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDevicePciGetPropertiesExt(void *device, ze_pci_ext_properties_t *properties) {
    REQUIRE_DEVICE(device);
    REQUIRE(!has_fault("no-pci-address"), ZE_RESULT_ERROR_UNSUPPORTED_FEATURE);
    properties->address = (ze_pci_address_ext_t){.bus = PCI_BUS(number_of(device))};
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetCommandQueueGroupProperties(void *device, uint32_t *count,
                                                   ze_command_queue_group_properties_t *groups) {
    REQUIRE_DEVICE(device);
    if (*count && groups)
        *groups = (ze_command_queue_group_properties_t){groups->stype, groups->pNext,
                                                        COMPUTES_AND_COPIES, 128, 1};
    *count = 1;
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceCanAccessPeer(void *device, void *peer, uint8_t *can) {
    REQUIRE_DEVICE(device);
    REQUIRE_DEVICE(peer);
    *can = true;
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextCreate(void *driver, const void *description, void **context) {
    (void)driver, (void)description;
    ENTER();
    *context = create_object(ON_HOST, 0, 0);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeContextDestroy(void *context) {
    ENTER();
    REQUIRE(context, ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
    for (struct buffer *each = buffers, *next; each; each = next) {
        next = each->next;
        if (each->context == context)
            remove_buffer(each);
    }
    destroy_object(context);
    return ZE_RESULT_SUCCESS;
}
