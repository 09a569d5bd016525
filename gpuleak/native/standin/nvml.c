/* The stand-in for libnvidia-ml: the calls that a memory sampler makes. */
#include "machine.h"

#include <stdio.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    INVALID_ARGUMENT = 2,
    NOT_SUPPORTED = 3,
    NO_PERMISSION = 4,
    NOT_FOUND = 6,
    INSUFFICIENT_SIZE = 7,
    DRIVER_NOT_LOADED = 9,
    UNKNOWN = 999
};

struct memory {
    uint64_t total, free, used;
};

struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

struct process {
    unsigned pid;
    uint64_t used;
    unsigned gpu_instance, compute_instance;
};

#define MOST_INSTANCES 7

static const int ordinals[DEVICE_COUNT] = {0, 1};
static const int mig_parent;

/* "mig": the devices are instances of one GPU. "unified": they have no figure of their own. */
static int refusal_of_memory(const int *device) {
    if (device == &mig_parent)
        return NO_PERMISSION;
    return devices_are("unified") ? NOT_SUPPORTED : SUCCESS;
}

static int copy_text(char *into, unsigned size, const char *text) {
    return (unsigned)snprintf(into, size, "%s", text) < size ? SUCCESS : INSUFFICIENT_SIZE;
}

#pragma GCC visibility push(default)
/* NOLINTBEGIN(misc-use-internal-linkage): callers find these by dlsym */

int nvmlInitWithFlags(unsigned flags) {
    (void)flags;
    return attach_machine() ? SUCCESS : DRIVER_NOT_LOADED;
}

int nvmlInit_v2(void) { return nvmlInitWithFlags(0); }
int nvmlShutdown(void) { return SUCCESS; }
const char *nvmlErrorString(int error) { return error ? "Simulated NVML error" : "Success"; }

int nvmlSystemGetDriverVersion(char *into, unsigned size) {
    return copy_text(into, size, "simulated");
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    *count = devices_are("mig") ? 1 : DEVICE_COUNT;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **device) {
    if (index >= (devices_are("mig") ? 1 : DEVICE_COUNT))
        return INVALID_ARGUMENT;
    *device = devices_are("mig") ? &mig_parent : &ordinals[index];
    return SUCCESS;
}

int nvmlDeviceGetMigMode(const int *device, unsigned *current, unsigned *pending) {
    *current = *pending = 1;
    return device == &mig_parent ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetMaxMigDeviceCount(const int *device, unsigned *count) {
    *count = device == &mig_parent ? MOST_INSTANCES : 0;
    return SUCCESS;
}

/* Instances need not have the first numbers. */
int nvmlDeviceGetMigDeviceHandleByIndex(const int *device, unsigned index, const int **instance) {
    if (device != &mig_parent || index % 2 == 0 || index / 2 >= DEVICE_COUNT)
        return NOT_FOUND;
    *instance = &ordinals[index / 2];
    return SUCCESS;
}

int nvmlDeviceGetName(const int *device, char *into, unsigned size) {
    bool is_instance = devices_are("mig") && device != &mig_parent;
    return copy_text(into, size, is_instance ? DEVICE_NAME " MIG 3g.80gb" : DEVICE_NAME);
}

int nvmlDeviceGetUUID(const int *device, char *into, unsigned size) {
    unsigned char uuid[16];
    char text[48];
    bool is_parent = device == &mig_parent;
    int length = snprintf(text, sizeof text, devices_are("mig") && !is_parent ? "MIG" : "GPU");
    device_uuid(is_parent ? DEVICE_COUNT : *device, uuid);
    for (int index = 0; index < 16; index++) {
        bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        length += snprintf(text + length, sizeof text - length, "%s%02x", starts_group ? "-" : "",
                           uuid[index]);
    }
    return copy_text(into, size, text);
}

int nvmlDeviceGetMemoryInfo(const int *device, struct memory *memory) {
    while (has_fault("nvml-hangs"))
        usleep(100000);
    if (has_fault("nvml-fails"))
        return UNKNOWN;
    if (refusal_of_memory(device))
        return refusal_of_memory(device);
    uint64_t used = used_bytes(*device);
    *memory = (struct memory){DEVICE_BYTES, DEVICE_BYTES - used, used};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(const int *device, struct memory_v2 *memory) {
    if (refusal_of_memory(device))
        return refusal_of_memory(device);
    uint64_t used = used_bytes(*device);
    *memory = (struct memory_v2){memory->version, DEVICE_BYTES, 0, DEVICE_BYTES - used, used};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const int *device, unsigned *count,
                                            struct process *processes) {
    if (device == &mig_parent)
        return NO_PERMISSION;
    struct charge charges[MOST_PROCESSES];
    unsigned room = processes ? *count : 0;
    *count = list_charges(*device, charges);
    if (*count > room)
        return INSUFFICIENT_SIZE;
    for (unsigned index = 0; index < *count; index++)
        processes[index] = (struct process){charges[index].pid, charges[index].bytes, ~0U, ~0U};
    return SUCCESS;
}
/* NOLINTEND(misc-use-internal-linkage) */
