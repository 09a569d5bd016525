/* Fills memory by each route, 10 times in all and 3 more in a child, and checks what it filled. */
#include "case.h"

int main(void) {
    unsigned char *bytes;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuMemsetD8Async) *routes[] = {cuMemsetD8Async, dlsym(driver, "cuMemsetD8Async"),
                                             NULL};
    start_device(0);
    CHECK(cuGetProcAddress_v2("cuMemsetD8Async", (void **)&routes[2], 12000, 0, NULL));
    CHECK(cuMemHostAlloc((void **)&bytes, 64, 0));
    for (int index = 0; index < 9; index++) {
        bytes[index + 1] = 0;
        CHECK(routes[index % 3]((CUdeviceptr)bytes, 'a' + index, index + 1, NULL));
        CHECK(cuCtxSynchronize());
        EXPECT(bytes[index] == 'a' + index && !bytes[index + 1]);
    }
    if (!fork()) {
        /* The parent's clock is not the child's to advance, whatever the driver says to it. */
        for (int index = 0; index < 3; index++)
            cuMemsetD8Async(0, 0, 0, NULL);
        _exit(0);
    }
    int status;
    EXPECT(wait(&status) > 0 && !status);
    compute(1);
    return 0;
}
