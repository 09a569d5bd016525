/* As much of the toolkit's header as workloads/misjudged.c needs. */
#include "cuda_abi.h"

#define cuIpcOpenMemHandle cuIpcOpenMemHandle_v2
#define cuMemAlloc cuMemAlloc_v2
#define cuMemAllocHost cuMemAllocHost_v2
#define cuMemcpyDtoDAsync cuMemcpyDtoDAsync_v2
#define cuMemFree cuMemFree_v2
#define requestedHandleTypes handle_types

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream);
