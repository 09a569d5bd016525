/* What the kernel's files would say of the simulated devices, for sampler/amdgpu.py. */
#include "../machine.h"

#pragma GCC visibility push(default)
/* NOLINTBEGIN(misc-use-internal-linkage): the sampler finds these by dlsym */

/* Returns the device's PCI bus, or 0 past the last device. */
int gpuleak_standin_device(int device, uint64_t *total, uint64_t *used) {
    if (device >= DEVICE_COUNT || !attach_machine())
        return 0;
    *total = DEVICE_BYTES + RESERVED_BYTES;
    *used = used_bytes(device) + RESERVED_BYTES;
    return PCI_BUS(device);
}

unsigned gpuleak_standin_processes(int device, struct charge charges[MOST_PROCESSES]) {
    return list_holds(device, charges);
}
/* NOLINTEND(misc-use-internal-linkage) */
