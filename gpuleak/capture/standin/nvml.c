/* The stand-in for libnvidia-ml: the calls that a memory sampler makes. */
#include "machine.h"

#include <stdio.h>
#include <unistd.h>

enum {
    SUCCESS = 0,
    INVALID_ARGUMENT = 2,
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

static const int ordinals[DEVICE_COUNT] = {0, 1};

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
    *count = DEVICE_COUNT;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, const int **device) {
    if (index >= DEVICE_COUNT)
        return INVALID_ARGUMENT;
    *device = &ordinals[index];
    return SUCCESS;
}

int nvmlDeviceGetName(const int *device, char *into, unsigned size) {
    (void)device;
    return copy_text(into, size, DEVICE_NAME);
}

int nvmlDeviceGetUUID(const int *device, char *into, unsigned size) {
    unsigned char uuid[16];
    char text[48] = "GPU";
    int length = 3;
    device_uuid(*device, uuid);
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
    uint64_t used = used_bytes(*device);
    *memory = (struct memory){DEVICE_BYTES, DEVICE_BYTES - used, used};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(const int *device, struct memory_v2 *memory) {
    uint64_t used = used_bytes(*device);
    *memory = (struct memory_v2){memory->version, DEVICE_BYTES, 0, DEVICE_BYTES - used, used};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const int *device, unsigned *count,
                                            struct process *processes) {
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
