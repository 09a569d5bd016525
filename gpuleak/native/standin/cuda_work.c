/* Launches, copies and fills. A device's memory has no contents here, and a kernel does nothing,
 * but for one named wait_for_word, which runs until the word at its first argument is its second.
 */
#include "driver.h"

#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC visibility push(default)
/* NOLINTBEGIN(misc-use-internal-linkage, misc-unused-parameters): found by the loader */

static bool has_contents(CUdeviceptr address) {
    const struct range *range = find_range(address);
    return !range || range->kind == RANGE_MANAGED || range->kind == RANGE_HOST ||
           range->kind == RANGE_REGISTERED;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size) {
    ENTER();
    if (has_contents(to) && has_contents(from))
        memmove((void *)to, (const void *)from, size);
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, unsigned value, size_t count, size_t width) {
    ENTER_WITH_CONTEXT();
    bool is_visible = has_contents(to);
    for (size_t index = 0; is_visible && index < count; index++)
        memcpy((void *)(to + (index * width)), &value, width);
    return CUDA_SUCCESS;
}

static CUresult launch(void) {
    ENTER_WITH_CONTEXT();
    return CUDA_SUCCESS;
}

#define COPY(name)                                                                                 \
    CUresult name(CUdeviceptr to, CUdeviceptr from, size_t size) { return copy(to, from, size); }
#define FILL(name, width)                                                                          \
    CUresult name(CUdeviceptr to, unsigned value, size_t count) {                                  \
        return fill(to, value, count, width);                                                      \
    }
#define LAUNCH(name)                                                                               \
    CUresult name(void) { return launch(); }

/* What follows those arguments, such as a stream, makes no difference. */
COPY(cuMemcpy)
COPY(cuMemcpyAsync)
COPY(cuMemcpyHtoD_v2)
COPY(cuMemcpyHtoDAsync_v2)
COPY(cuMemcpyDtoH_v2)
COPY(cuMemcpyDtoHAsync_v2)
COPY(cuMemcpyDtoD_v2)
COPY(cuMemcpyDtoDAsync_v2)
FILL(cuMemsetD8_v2, 1)
FILL(cuMemsetD8Async, 1)
FILL(cuMemsetD16_v2, 2)
FILL(cuMemsetD16Async, 2)
FILL(cuMemsetD32_v2, 4)
FILL(cuMemsetD32Async, 4)
LAUNCH(cuLaunchKernelEx)
LAUNCH(cuLaunchCooperativeKernel)

static char waiting_kernel;

CUresult cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra) {
    ENTER_WITH_CONTEXT();
    if (function == &waiting_kernel && !capture_of(stream))
        queue_wait(context, stream, *(uint32_t **)arguments[0], *(uint32_t *)arguments[1]);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(void **function, CUmodule module, const char *name) {
    REQUIRE(function && module && name, CUDA_ERROR_INVALID_VALUE);
    *function = strcmp(name, "wait_for_word") ? module : &waiting_kernel;
    return CUDA_SUCCESS;
}
/* NOLINTEND(misc-use-internal-linkage, misc-unused-parameters) */
