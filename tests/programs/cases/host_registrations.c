/* Registers a new host buffer each round. */
#include "case.h"

int main(int argc, char **argv) {
    start_gpu();
    EACH_ROUND {
        void *pages = aligned_alloc(4096, MIB);
        CHECK(cuMemHostRegister_v2(pages, MIB, 0)); /* register */
        if (is_healthy(argc, argv)) {
            CHECK(cuMemHostUnregister(pages));
            free(pages);
        }
    }
    return 0;
}
