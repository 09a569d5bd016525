/* The cases are written in CUDA's calls. A port makes another vendor's calls for them, as HIP or
 * SYCL would. The build renames each cuName to port_cuName, so that the hook sees only those. */
#pragma once

#include "cuda_abi.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* libc's own dlsym gives the runtime's own function, which the hook does not see. */
static inline void *unseen(const char *library, const char *name) {
    void *(*look_up)(void *, const char *) =
        (void *(*)(void *, const char *))dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    return look_up(dlopen(library, RTLD_NOW), name);
}

/* Not a tail call, so that the port has a frame, as a real runtime does. */
#define RETURN(call, out_of_memory)                                                                \
    volatile int result = call;                                                                    \
    return result == (out_of_memory) ? CUDA_ERROR_OUT_OF_MEMORY : result

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream);

CUresult cuCtxSetCurrent(CUcontext context) { return 0; }
CUresult cuCtxSynchronize(void) { return 0; }
