/* paced_churn CALLS: balanced calls, at most a million a second. Prints its peak memory in KiB. */
#include "case.h"

#include <time.h>

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    start_device(0);
    struct timespec due;
    clock_gettime(CLOCK_MONOTONIC, &due);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left -= 4) {
        CUevent event;
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, 2 * MIB) || cuEventCreate(&event, 2));
        CHECK(cuEventDestroy_v2(event) || cuMemFree_v2(buffer));
        if (left % 10000 == 0) {
            due.tv_sec += (due.tv_nsec + 10000000) / 1000000000;
            due.tv_nsec = (due.tv_nsec + 10000000) % 1000000000;
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
        }
    }
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM:", 6))
            printf("%ld\n", strtol(line + 6, NULL, 10));
}
