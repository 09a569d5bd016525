#include "driver.h"

#include "calls.h"
#include "definitions.h"
#include "modules.h"
#include "system.h"

#include <string.h>

#define QUESTIONS(X)                                                                               \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuMemGetAddressRange_v2)                                                                     \
    X(cuMemGetInfo_v2)

#define AS_ENUM(name) QUESTION_##name,
enum { QUESTIONS(AS_ENUM) QUESTION_COUNT };

/* Calls the driver's own function, and is true if that succeeds. */
#define ASK(name, ...)                                                                             \
    ({                                                                                             \
        __typeof__(name) *function = find_question(QUESTION_##name, #name);                        \
        function && !function(__VA_ARGS__);                                                        \
    })

static void *questions[QUESTION_COUNT];

static struct {
    bool defined;
    word primary_context;
} devices[NO_DEVICE];

static void *find_question(unsigned index, const char *name) {
    void *function = LOAD(questions[index]);
    if (!function) {
        function = find_symbol(library_cuda.file_prefix, name);
        STORE(questions[index], function);
    }
    return function;
}

void forget_driver(void) {
    for (unsigned index = 0; index < QUESTION_COUNT; index++)
        STORE(questions[index], NULL);
}

void forget_devices(void) { memset(devices, 0, sizeof devices); }

/* Ordinals differ between processes, so each is defined by its UUID. */
static bool note_device(CUdevice device, struct record *record) {
    if (device < 0 || device >= NO_DEVICE)
        return false;
    if (!LOAD(devices[device].defined)) {
        CUuuid uuid;
        if (!ASK(cuDeviceGetUuid_v2, &uuid, device))
            return false;
        begin_definitions();
        add_line("device");
        add_number(device);
        add_hex(&uuid, sizeof uuid);
        end_definitions();
        STORE(devices[device].defined, true);
    }
    record->device = device;
    return true;
}

void note_current_context(struct record *record) {
    CUcontext context = NULL;
    CUdevice device;
    if (ASK(cuCtxGetCurrent, &context) && context && ASK(cuCtxGetDevice, &device)) {
        record->context = (word)context;
        note_device(device, record);
    }
}

/* With what was free, a report can tell whether stranded memory would have been enough. */
void note_free_memory(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    size_t free_bytes;
    size_t total_bytes;
    if (record->result == CUDA_ERROR_OUT_OF_MEMORY && ASK(cuMemGetInfo_v2, &free_bytes, &total_bytes))
        record->related = free_bytes;
}

void note_pitched_size(const struct invocation *invocation, struct record *record) {
    size_t row_bytes =
        record->result ? argument(invocation, 2) : *(const size_t *)argument(invocation, 1);
    record->size = row_bytes * argument(invocation, 3);
    note_free_memory(invocation, record);
}

/* The handle's layout is undocumented, so all of it goes into the key. */
static word handle_key(const void *handle) {
    word parts[sizeof(CUipcMemHandle) / sizeof(word)];
    memcpy(parts, handle, sizeof parts);
    word key = 0;
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        key = mix(mix(key, parts[index]), index);
    return key;
}

void note_exported_handle(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        record->related = handle_key((const void *)argument(invocation, 0));
}

void note_opened_handle(const struct invocation *invocation, struct record *record) {
    CUdeviceptr base;
    size_t size;
    record->related = handle_key(IPC_HANDLE_ARGUMENT(invocation));
    if (!record->result && ASK(cuMemGetAddressRange_v2, &base, &size, record->handle))
        record->size = size;
}

void note_primary_retain(const struct invocation *invocation, struct record *record) {
    CUdevice device = (CUdevice)argument(invocation, 1);
    if (note_device(device, record) && !record->result)
        STORE(devices[device].primary_context, record->handle);
}

void note_primary_reset(const struct invocation *invocation, struct record *record) {
    CUdevice device = (CUdevice)argument(invocation, 0);
    if (note_device(device, record))
        record->handle = LOAD(devices[device].primary_context);
}

/* Only the last release destroys the context, and only the driver knows which is the last. */
void note_primary_release(const struct invocation *invocation, struct record *record) {
    unsigned flags;
    int is_active;
    note_primary_reset(invocation, record);
    if (!ASK(cuDevicePrimaryCtxGetState, (CUdevice)argument(invocation, 0), &flags, &is_active) ||
        is_active)
        record->flags |= FLAG_NO_EFFECT;
}
