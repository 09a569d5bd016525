/* A kernel that runs until the host lets it end, and what the scenes around it share. */
#pragma once

#include "case.h"

CUresult cuModuleGetFunction(void **function, CUmodule module, const char *name);
CUresult cuLaunchKernel(void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **arguments, void **extra);

#define NON_BLOCKING 1

__attribute__((visibility("hidden"))) extern const char waiting_kernel[];
__asm__(".section .rodata\nwaiting_kernel: .incbin \"reclaim/wait_for_word.ptx\"\n.byte 0\n.text");

static void *kernel;
static uint32_t *word; /* which the kernel waits for */
static CUstream streams[2];

static long used_mib(void) {
    size_t free_bytes, total;
    CHECK(cuMemGetInfo_v2(&free_bytes, &total));
    return (long)((total - free_bytes) / MIB);
}

static void launch_until(uint32_t value, CUstream stream) {
    void *arguments[] = {(void *)&word, &value};
    CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL));
}

static void prepare_kernel(void) {
    CUmodule module;
    CHECK(cuModuleLoadData(&module, waiting_kernel));
    CHECK(cuModuleGetFunction(&kernel, module, "wait_for_word"));
    CHECK(cuMemAllocHost_v2((void **)&word, sizeof *word));
    *word = 0;
    for (int index = 0; index < 2; index++) {
        CHECK(cuStreamCreate(&streams[index], NON_BLOCKING));
        launch_until(0, streams[index]);
    }
    CHECK(cuCtxSynchronize());
}

static void ask_too_much(void) {
    size_t free_bytes, total;
    CUdeviceptr never;
    CHECK(cuMemGetInfo_v2(&free_bytes, &total));
    EXPECT(cuMemAlloc_v2(&never, total) == CUDA_ERROR_OUT_OF_MEMORY);
}
