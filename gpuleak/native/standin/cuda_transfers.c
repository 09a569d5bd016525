/* What CUDA-aware MPI libraries call around a transfer, so that the real ones run on the stand-in.
 * Everything is finished at once. */
#include "driver.h"

#include <stdio.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC visibility push(default)
/* NOLINTBEGIN(misc-use-internal-linkage, misc-unused-parameters): found by the loader */

enum { PCI_BUS = 33, UNIFIED_ADDRESSING = 41, CAPABILITY_MAJOR = 75, DMA_BUF_SUPPORTED = 124 };

CUresult cuStreamAddCallback(CUstream stream, void (*callback)(CUstream, CUresult, void *),
                             void *data, unsigned flags) {
    callback(stream, CUDA_SUCCESS, data);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
    *can = device != peer;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, int attribute, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    *value = attribute == UNIFIED_ADDRESSING || attribute == DMA_BUF_SUPPORTED;
    if (attribute == PCI_BUS)
        *value = 1 + machine_device(device);
    else if (attribute == CAPABILITY_MAJOR)
        *value = 9;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device) {
    snprintf(text, size, "0000:%02x:00.0", 1 + machine_device(device));
    return CUDA_SUCCESS;
}

#define ANSWER(name, result)                                                                       \
    CUresult name(void) { return result; }

ANSWER(cuEventRecord, CUDA_SUCCESS)
ANSWER(cuEventSynchronize, CUDA_SUCCESS)
ANSWER(cuPointerSetAttribute, CUDA_SUCCESS)
ANSWER(cuStreamWaitEvent, CUDA_SUCCESS)

/* Linked by those libraries, for kinds of memory that the stand-in does not share. */
ANSWER(cuMemGetAccess, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemGetAllocationPropertiesFromHandle, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemPoolExportPointer, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemPoolExportToShareableHandle, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemPoolGetAccess, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemPoolImportFromShareableHandle, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemPoolImportPointer, CUDA_ERROR_NOT_SUPPORTED)
ANSWER(cuMemPoolSetAccess, CUDA_ERROR_NOT_SUPPORTED)
/* NOLINTEND(misc-use-internal-linkage, misc-unused-parameters) */
