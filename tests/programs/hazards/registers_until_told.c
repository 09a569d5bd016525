/* Leaks a registration and uses a descriptor properly, each round until the file "stop" exists. */
#include "case.h"
#include "mocks/others.h"

int main(void) {
    CUdeviceptr buffer;
    void *volatile taken = ncclCommDeregister;
    EXPECT(taken);
    start_gpu();
    CHECK(cuMemAlloc_v2(&buffer, 8 * MIB));
    puts("ready");
    fflush(stdout);
    for (; access("stop", F_OK); pause_ms(10)) {
        void *handle;
        int descriptor;
        CHECK(ncclCommRegister(&buffer, (void *)buffer, MIB, &handle));
        CHECK(cuMemGetHandleForAddressRange(&descriptor, buffer, 8 * MIB, 1, 0));
        CHECK(close(descriptor));
        if (!access("release", F_OK))
            CHECK(ncclCommDeregister(&buffer, handle));
    }
}
