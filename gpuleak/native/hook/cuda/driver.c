#include "cuda/driver.h"

#include "core/definitions.h"
#include "core/resets.h"
#include "core/system.h"
#include "cuda/driver_queries.h"

#include <stdio.h>
#include <string.h>

HOT_DATA static bool is_defined[NO_DEVICE];
static word primary_contexts[NO_DEVICE];

/* Another context, of another device, may get the address of one that has ended. */
HOT_DATA static unsigned ended_contexts;

static void forget_devices(void) {
    memset(is_defined, 0, sizeof is_defined);
    memset(primary_contexts, 0, sizeof primary_contexts);
    note_ended_context(NULL, NULL);
}
RESET_FOR_NEW_JOURNAL(forget_devices);

/* Ordinals differ between processes, so each is named by its UUID, as NVML writes it. */
RARE static bool define_device(CUdevice device) {
    CUuuid uuid;
    if (!QUERY_DRIVER(cuDeviceGetUuid_v2, &uuid, device))
        return false;
    char name[48] = "GPU";
    for (size_t index = 0; index < sizeof uuid.bytes; index++) {
        bool starts_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
        size_t used = strlen(name);
        snprintf(name + used, sizeof name - used, "%s%02x", starts_group ? "-" : "",
                 uuid.bytes[index]);
    }
    begin_definitions();
    add_line("device");
    add_number(device);
    add_text("cuda");
    add_text(name);
    end_definitions();
    STORE(is_defined[device], true);
    return true;
}

bool note_device(CUdevice device, struct record *record) {
    if (device < 0 || device >= NO_DEVICE || !(LOAD(is_defined[device]) || define_device(device)))
        return false;
    record->device = device;
    return true;
}

void note_current_context(struct record *record) {
    static __thread struct {
        CUcontext context;
        CUdevice device;
        unsigned ended_contexts;
    } known;
    CUcontext context = NULL;
    if (!QUERY_DRIVER(cuCtxGetCurrent, &context) || !context)
        return;
    unsigned ended = LOAD(ended_contexts);
    if (context != known.context || ended != known.ended_contexts) {
        known.context = QUERY_DRIVER(cuCtxGetDevice, &known.device) ? context : NULL;
        known.ended_contexts = ended;
    }
    if (known.context) {
        record->context = (word)context;
        note_device(known.device, record);
    }
}

void note_ended_context(const struct invocation *invocation, struct record *record) {
    (void)invocation, (void)record;
    __atomic_add_fetch(&ended_contexts, 1, __ATOMIC_RELEASE);
}

/* With what was free, a report can tell whether stranded memory would have been enough. */
HOT_CODE void note_free_memory(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    size_t free_bytes;
    size_t total_bytes;
    if (record->result == CUDA_ERROR_OUT_OF_MEMORY &&
        QUERY_BESIDE_CAPTURE(cuMemGetInfo_v2, &free_bytes, &total_bytes))
        record->related = free_bytes;
}

void note_pitched_size(const struct invocation *invocation, struct record *record) {
    size_t row_bytes =
        record->result ? argument(invocation, 2) : *(const size_t *)argument(invocation, 1);
    record->size = row_bytes * argument(invocation, 3);
    note_free_memory(invocation, record);
}

word handle_key(const void *handle) { return key_of_bytes(handle, sizeof(CUipcMemHandle)); }

HOT_CODE void note_exported_handle(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        record->related = handle_key((const void *)argument(invocation, 0));
}

void note_mapped_size(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    CUdeviceptr base;
    size_t size;
    if (!record->result && QUERY_DRIVER(cuMemGetAddressRange_v2, &base, &size, record->handle))
        record->size = size;
}

HOT_CODE void note_opened_handle(const struct invocation *invocation, struct record *record) {
    record->related = handle_key(IPC_HANDLE_ARGUMENT(invocation, 1));
    note_mapped_size(invocation, record);
}

void note_place(CUmemLocation location, struct record *record) {
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        note_device(location.id, record);
    else if (location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN)
        note_device(location.id & UINT8_MAX, record); /* the next byte is the domain */
    else if (location.type >= CU_MEM_LOCATION_TYPE_HOST &&
             location.type <= CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT)
        record->flags |= FLAG_ON_HOST;
}

void note_location(const struct invocation *invocation, struct record *record) {
    const CUmemAllocationProp *properties = (const void *)argument(invocation, 2);
    if (record->result && record->result != CUDA_ERROR_OUT_OF_MEMORY)
        return;
    note_place(properties->location, record);
    note_free_memory(invocation, record);
}

void note_unbound_device(const struct invocation *invocation, struct record *record) {
    note_device((CUdevice)argument(invocation, 1), record);
}

void note_no_context(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    record->context = 0;
}

void note_green_context(const struct invocation *invocation, struct record *record) {
    note_no_context(invocation, record);
    note_device((CUdevice)argument(invocation, 2), record);
}

void note_primary_retain(const struct invocation *invocation, struct record *record) {
    CUdevice device = (CUdevice)argument(invocation, 1);
    if (note_device(device, record) && !record->result)
        STORE(primary_contexts[device], record->handle);
}

void note_primary_reset(const struct invocation *invocation, struct record *record) {
    CUdevice device = (CUdevice)argument(invocation, 0);
    note_ended_context(invocation, record);
    if (note_device(device, record))
        record->handle = LOAD(primary_contexts[device]);
}

/* Only the last release destroys the context, and only the driver knows which is the last. */
void note_primary_release(const struct invocation *invocation, struct record *record) {
    unsigned flags;
    int is_active;
    note_primary_reset(invocation, record);
    if (!QUERY_DRIVER(cuDevicePrimaryCtxGetState, (CUdevice)argument(invocation, 0), &flags,
                      &is_active) ||
        is_active)
        record->flags |= FLAG_NO_EFFECT;
}
