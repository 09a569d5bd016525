/* Launches a kernel each millisecond until the file "stop" exists, and makes no traced call. */
#include "case.h"

CUresult cuModuleGetFunction(void **function, CUmodule module, const char *name);
CUresult cuLaunchKernel(void *function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                        unsigned, CUstream stream, void **arguments, void **extra);

int main(void) {
    CUmodule module;
    void *kernel;
    start_device(0);
    CHECK(cuModuleLoadData(
        &module, ".version 7.0\n.target sm_75\n.address_size 64\n.entry idle() { ret; }"));
    CHECK(cuModuleGetFunction(&kernel, module, "idle"));
    puts("started");
    fflush(stdout);
    for (int round = 0; round < 60000 && access("stop", F_OK); round++, pause_ms(1))
        CHECK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    CHECK(cuCtxSynchronize());
    return 0;
}
