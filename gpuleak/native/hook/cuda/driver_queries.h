/* Calls the driver's own functions. Only reclaiming makes calls that change anything. */
#pragma once

#include "cuda_abi.h"

#include <stdbool.h>

#define DRIVER_FILE_PREFIX "libcuda.so"

#define QUERIES(X)                                                                                 \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxGetId)                                                                                  \
    X(cuCtxPopCurrent_v2)                                                                          \
    X(cuCtxPushCurrent_v2)                                                                         \
    X(cuCtxRecordEvent)                                                                            \
    X(cuDeviceGetGraphMemAttribute)                                                                \
    X(cuDeviceGetUuid_v2)                                                                          \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy_v2)                                                                           \
    X(cuEventQuery)                                                                                \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuMemAddressFree)                                                                            \
    X(cuMemAddressReserve)                                                                         \
    X(cuMemGetAddressRange_v2)                                                                     \
    X(cuMemGetInfo_v2)                                                                             \
    X(cuMemPoolGetAttribute)                                                                       \
    X(cuMemRangeGetAttribute)                                                                      \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamGetCaptureInfo_v2)                                                                   \
    X(cuThreadExchangeStreamCaptureMode)

#define AS_ENUM(name) QUERY_##name,
enum { QUERIES(AS_ENUM) QUESTION_COUNT };

#define DRIVER_RESULT(name, ...)                                                                   \
    ({                                                                                             \
        __typeof__(name) *function = find_query(QUERY_##name, #name);                              \
        function ? function(__VA_ARGS__) : CUDA_ERROR_NOT_SUPPORTED;                               \
    })

/* True if the driver has the function and it succeeds. */
#define QUERY_DRIVER(name, ...) (!DRIVER_RESULT(name, __VA_ARGS__))

/* In the default mode, a call that the driver thinks unsafe would spoil any graph capture. */
#define QUERY_BESIDE_CAPTURE(name, ...)                                                            \
    ({                                                                                             \
        int mode = CU_STREAM_CAPTURE_MODE_RELAXED;                                                 \
        bool is_relaxed = QUERY_DRIVER(cuThreadExchangeStreamCaptureMode, &mode);                  \
        bool is_answered = QUERY_DRIVER(name, __VA_ARGS__);                                        \
        if (is_relaxed)                                                                            \
            (void)QUERY_DRIVER(cuThreadExchangeStreamCaptureMode, &mode);                          \
        is_answered;                                                                               \
    })

void *find_query(unsigned index, const char *name);
