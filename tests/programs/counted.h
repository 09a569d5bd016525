/* Calls through function pointers, for the programs that find the driver in unusual ways. */
#pragma once

#include "case.h"

#include <dlfcn.h>

#define PAIRS 5

typedef void *(*finder)(const char *name);

/* Allocates and frees PAIRS times, with functions from `find`. */
static inline void allocate_through(finder find) {
#define FOUND(name) ((__typeof__(name) *)find(#name))
    CUcontext context;
    CHECK(FOUND(cuInit)(0));
    CHECK(FOUND(cuDevicePrimaryCtxRetain)(&context, 0));
    CHECK(FOUND(cuCtxSetCurrent)(context));
    for (int pair = 0; pair < PAIRS; pair++) {
        CUdeviceptr buffer;
        CHECK(FOUND(cuMemAlloc_v2)(&buffer, MIB));
        CHECK(FOUND(cuMemFree_v2)(buffer));
    }
}
