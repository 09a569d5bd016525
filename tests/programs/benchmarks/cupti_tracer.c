/* The least that a CUPTI tool could do: count the driver's memory calls, and say at exit what is
 * still open. CUDA_INJECTION64_PATH loads it. */
#include <cupti.h>
#include <stdio.h>
#include <stdlib.h>

static const CUpti_CallbackId traced[] = {
    CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2,         CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2,
    CUPTI_DRIVER_TRACE_CBID_cuIpcOpenMemHandle_v2, CUPTI_DRIVER_TRACE_CBID_cuIpcCloseMemHandle,
    CUPTI_DRIVER_TRACE_CBID_cuEventCreate,         CUPTI_DRIVER_TRACE_CBID_cuEventDestroy_v2,
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync,       CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync,
    CUPTI_DRIVER_TRACE_CBID_cuIpcOpenMemHandle,
};
static long counts[sizeof traced / sizeof *traced];

static void count(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                  const void *data) {
    const CUpti_CallbackData *call = data;
    (void)unused, (void)domain;
    for (size_t index = 0; index < sizeof traced / sizeof *traced; index++)
        if (traced[index] == id && call->callbackSite == CUPTI_API_EXIT)
            __atomic_add_fetch(&counts[index], 1, __ATOMIC_RELAXED);
}

static void report(void) {
    long opens = counts[2] + counts[8];
    fprintf(stderr, "tracer: %ld of %ld mappings open at exit\n", opens - counts[3], opens);
}

int InitializeInjection(void) {
    CUpti_SubscriberHandle subscriber;
    if (cuptiSubscribe(&subscriber, count, NULL))
        return 0;
    for (size_t index = 0; index < sizeof traced / sizeof *traced; index++)
        cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, traced[index]);
    return !atexit(report);
}
