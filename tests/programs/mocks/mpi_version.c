/* An MPI library that says DESCRIPTION of itself, and keeps what it allocates. */
#include "case.h"

int PMPI_Get_library_version(char *text, int *length) {
    *length = sprintf(text, "%s\nRelease date: unknown\n", DESCRIPTION);
    return 0;
}

int probe(int argc, char **argv) {
    (void)argc, (void)argv;
    CUdeviceptr buffer;
    start_device(0);
    EACH_ROUND { CHECK(cuMemAlloc_v2(&buffer, 8 * MIB)); }
    return 0;
}
