/* Queues, lists, events and modules. A list keeps its copies until it is executed, and all else
 * is done at once. */
#include "runtime.h"

#include <stdlib.h>
#include <string.h>

#define QUEUE_BYTES (2 * MIB)

struct copy {
    struct copy *next;
    void *to;
    const void *from;
    size_t size;
};

/* Each object has one. */
struct list {
    struct copy *first, **end; /* without an end, it is immediate */
};

static ze_result_t create(void *device, uint64_t size_bytes, void **object) {
    ENTER();
    *object = create_object(device ? number_of(device) : ON_HOST, size_bytes, sizeof(struct list));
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
    ze_result_t result = create(device, 0, list);
    struct list *made = result ? NULL : *list;
    if (made)
        made->end = &made->first;
    return result;
}

ze_result_t zeCommandListReset(void *list) {
    struct list *own = list;
    for (struct copy *next; own->first; own->first = next) {
        next = own->first->next;
        free(own->first);
        own->end = &own->first;
    }
    return ZE_RESULT_SUCCESS;
}

ze_result_t zeCommandQueueExecuteCommandLists(void *queue, uint32_t count, void **lists,
                                              void *fence) {
    (void)queue, (void)fence;
    for (uint32_t index = 0; index < count; index++)
        for (struct copy *each = ((struct list *)lists[index])->first; each; each = each->next)
            memmove(each->to, each->from, each->size);
    return ZE_RESULT_SUCCESS;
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
    zeCommandListReset(queue);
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
    (void)event, (void)wait_count, (void)waits;
    struct list *own = list;
    if (!own->end)
        return memmove(to, from, size), ZE_RESULT_SUCCESS;
    struct copy *copy = *own->end = allocate_zeroed(sizeof *copy);
    *copy = (struct copy){NULL, to, from, size};
    own->end = &copy->next;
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
IGNORED(zeCommandListHostSynchronize)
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
