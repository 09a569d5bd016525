/* Makes calls, and keeps the number that have returned in the first word of the file that it is
 * given, until the second word is set. */
#include "case.h"

#include <fcntl.h>
#include <sys/mman.h>

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    int file = open(argv[1], O_RDWR);
    volatile uint64_t *words = mmap(NULL, 16, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    EXPECT(words != MAP_FAILED);
    start_device(0);
    printf("%d\n", getpid());
    fflush(stdout);
    for (++words[0]; !words[1];) {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, 2 * MIB));
        ++words[0];
        CHECK(cuMemFree_v2(buffer));
        if (++words[0] % 1000 == 1)
            pause_ms(1);
    }
    puts("done");
}
