/* Makes calls without end, and keeps the number that have returned in the file that it is given. */
#include "case.h"

#include <fcntl.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    int file = open(argv[1], O_RDWR);
    volatile uint64_t *completed = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(completed != MAP_FAILED);
    start_device(0);
    printf("%d\n", getpid());
    fflush(stdout);
    for (++*completed;;) {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
        ++*completed;
        CHECK(cuMemFree_v2(buffer));
        ++*completed;
    }
}
