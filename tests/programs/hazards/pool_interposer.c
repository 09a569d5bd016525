/* Another memory tracer for PyTorch: it counts the new blocks, and calls the next definition. */
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <stdio.h>

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

static long count;

void on_usage(void *, long, size_t, size_t, long) __asm__(USAGE);

void on_usage(void *address, long change, size_t live_bytes, size_t reserved_bytes, long device) {
    __typeof__(on_usage) *next = dlsym(RTLD_NEXT, USAGE);
    count += change > 0;
    errno = EDOM;
    if (next)
        next(address, change, live_bytes, reserved_bytes, device);
    if (errno != EDOM)
        puts("errno changed");
}

__attribute__((destructor)) static void print_count(void) {
    if (count)
        printf("blocks %ld\n", count);
}
