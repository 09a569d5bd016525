/* Queues, lists, events and modules. A copy is done as soon as it is appended. */
#include "runtime.h"

#include <string.h>

#define QUEUE_BYTES (2 * MIB)

static ze_result_t create(void *device, uint64_t size_bytes, void **object) {
    ENTER();
    *object = create_object(device ? number_of(device) : ON_HOST, size_bytes, 0);
    return *object ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

ze_result_t zeCommandQueueCreate(void *context, void *device, const void *description,
                                 void **queue) {
    (void)context, (void)description;
    REQUIRE_DEVICE(device);
    return create(device, QUEUE_BYTES, queue);
}

ze_result_t zeCommandListCreate(void *context, void *device, const void *description, void **list) {
    (void)context, (void)description;
    return create(device, 0, list);
}

ze_result_t zeEventPoolCreate(void *context, const void *description, uint32_t device_count,
                              void **for_devices, void **pool) {
    (void)context, (void)description, (void)device_count, (void)for_devices;
    return create(NULL, 0, pool);
}

ze_result_t zeEventCreate(void *pool, const void *description, void **event) {
    (void)pool, (void)description;
    return create(NULL, 0, event);
}

ze_result_t zeModuleCreate(void *context, void *device, const void *description, void **module,
                           void **log) {
    (void)context, (void)description, (void)log;
    return create(device, 0, module);
}

ze_result_t zeCommandQueueDestroy(void *queue) {
    ENTER();
    REQUIRE(queue, ZE_RESULT_ERROR_INVALID_NULL_HANDLE);
    destroy_object(queue);
    return ZE_RESULT_SUCCESS;
}

ALSO_CALLED(zeCommandListCreateImmediate, zeCommandQueueCreate);
ALSO_CALLED(zeCommandListDestroy, zeCommandQueueDestroy);
ALSO_CALLED(zeEventPoolDestroy, zeCommandQueueDestroy);
ALSO_CALLED(zeEventDestroy, zeCommandQueueDestroy);
ALSO_CALLED(zeModuleDestroy, zeCommandQueueDestroy);

ze_result_t zeCommandListAppendMemoryCopy(void *list, void *to, const void *from, size_t size,
                                          void *event, uint32_t wait_count, void **waits) {
    (void)list, (void)event, (void)wait_count, (void)waits;
    memmove(to, from, size);
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandListAppendMemoryFill(void *list, void *to, const void *pattern,
                                          size_t pattern_bytes, size_t size, void *event,
                                          uint32_t wait_count, void **waits) {
    (void)list, (void)event, (void)wait_count, (void)waits;
    REQUIRE(pattern_bytes, ZE_RESULT_ERROR_INVALID_SIZE);
    for (size_t at = 0; at + pattern_bytes <= size; at += pattern_bytes)
        memcpy((char *)to + at, pattern, pattern_bytes);
    return ZE_RESULT_SUCCESS;
}

IGNORED(zeContextMakeMemoryResident)
IGNORED(zeCommandListClose)
IGNORED(zeCommandListReset)
IGNORED(zeCommandListHostSynchronize)
IGNORED(zeCommandQueueExecuteCommandLists)
IGNORED(zeCommandQueueSynchronize)
IGNORED(zeEventHostReset)
IGNORED(zeEventHostSignal)
IGNORED(zeEventHostSynchronize)
IGNORED(zeEventQueryStatus)
IGNORED(zeModuleDynamicLink)
IGNORED(zeModuleGetProperties)

RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeCommandListAppendLaunchKernel)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeKernelCreate)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeKernelDestroy)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeKernelSetArgumentValue)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeKernelSetGroupSize)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeKernelSuggestGroupSize)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeModuleBuildLogDestroy)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeModuleBuildLogGetString)
RETURNS(ZE_RESULT_ERROR_UNSUPPORTED_FEATURE, zeModuleGetGlobalPointer)
