/* Every rank touches device 0 before choosing its own. */
#include "case.h"

int main(int argc, char **argv) {
    pid_t child = fork();
    int rank = !child;
    setenv("PMI_RANK", rank ? "1" : "0", 1);
    CUcontext context;
    CHECK(cuInit(0));
    if (!is_healthy(argc, argv))
        CHECK(cuDevicePrimaryCtxRetain(&context, 0)); /* touch */
    start_device(rank);
    work();
    return child && wait(NULL) < 0;
}
