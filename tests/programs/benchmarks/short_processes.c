/* short_processes COUNT: children, one after another, that each use a buffer. Prints the seconds.
 */
#include "case.h"

#include <sys/wait.h>
#include <time.h>

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + ((double)now.tv_nsec / 1e9);
}

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    double began_s = now_s();
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
        if (!fork()) {
            CUdeviceptr buffer;
            start_device(0);
            CHECK(cuMemAlloc_v2(&buffer, 2 * MIB) || cuMemFree_v2(buffer));
            return 0;
        }
        int status;
        EXPECT(wait(&status) > 0 && !status);
    }
    printf("%.2f\n", now_s() - began_s);
}
