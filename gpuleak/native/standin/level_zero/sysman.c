/* Sysman: the calls that a memory sampler makes. */
#include "runtime.h"

#include <stdio.h>

ze_result_t zesInit(uint32_t flags) { return zeInit(flags); }
ze_result_t zesDriverGet(uint32_t *count, void **drivers) { return zeDriverGet(count, drivers); }

ze_result_t zesDeviceGet(void *driver, uint32_t *count, void **found) {
    (void)driver;
    return list_handles((void *[]){&devices[0], &devices[1]}, DEVICE_COUNT, count, found);
}

ze_result_t zesDeviceGetProperties(void *device, zes_device_properties_t *properties) {
    REQUIRE_DEVICE(device);
    describe_device(number_of(device), &properties->core);
    snprintf(properties->driverVersion, sizeof properties->driverVersion, "simulated");
    return ZE_RESULT_SUCCESS;
}

ze_result_t zesDevicePciGetProperties(void *device, zes_pci_properties_t *properties) {
    REQUIRE_DEVICE(device);
    properties->address = (ze_pci_address_ext_t){.bus = PCI_BUS(number_of(device))};
    return ZE_RESULT_SUCCESS;
}

ze_result_t zesDeviceEnumMemoryModules(void *device, uint32_t *count, void **modules) {
    REQUIRE_DEVICE(device);
    return list_handles(&device, 1, count, modules);
}

/* "hidden": all memory is said to be free, as i915 tells a user without CAP_PERFMON. */
ze_result_t zesMemoryGetState(void *module, zes_mem_state_t *state) {
    REQUIRE_DEVICE(module);
    state->size = DEVICE_BYTES + RESERVED_BYTES;
    state->free =
        devices_are("hidden") ? state->size : DEVICE_BYTES - used_bytes(number_of(module));
    return ZE_RESULT_SUCCESS;
}

ze_result_t zesDeviceProcessesGetState(void *device, uint32_t *count,
                                       zes_process_state_t *processes) {
    REQUIRE_DEVICE(device);
    struct charge charges[MOST_PROCESSES];
    uint32_t room = processes ? *count : 0;
    *count = list_holds(number_of(device), charges);
    REQUIRE(!room || *count <= room, ZE_RESULT_ERROR_INVALID_SIZE);
    for (uint32_t index = 0; room && index < *count; index++) {
        processes[index].processId = charges[index].pid;
        processes[index].memSize = charges[index].bytes;
    }
    return ZE_RESULT_SUCCESS;
}
