/* Uses the driver without keeping a pointer to it, and protects a page of its own data. */
#include "case.h"

#include <sys/mman.h>

#define CALL(name, ...) ((__typeof__(name) *)dlsym(driver, #name))(__VA_ARGS__)

int main(void) {
    static _Alignas(4096) char guard[4096];
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext context;
    CHECK(CALL(cuInit, 0) || CALL(cuDevicePrimaryCtxRetain, &context, 0));
    CHECK(mprotect(guard, sizeof guard, PROT_NONE));
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
