/* Preloaded before the hook, it sends PyTorch's blocks past the hook while `sees_pool` is 0.
 * While `is_timing`, it adds up how long those calls take. */
#include <dlfcn.h>
#include <stddef.h>
#include <time.h>

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"

int sees_pool = 1, is_timing;
long inside_ns; /* the allocator's lock covers it */

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1000000000) + now.tv_nsec;
}

void on_usage(void *, long, size_t, size_t, long) __asm__(USAGE);

void on_usage(void *address, long change, size_t live_bytes, size_t reserved_bytes, long device) {
    static __typeof__(on_usage) *targets[2];
    if (!targets[1]) {
        targets[0] = dlsym(dlopen("libc10.so", RTLD_LAZY | RTLD_NOLOAD), USAGE);
        targets[1] = dlsym(RTLD_NEXT, USAGE);
    }
    if (is_timing)
        inside_ns -= now_ns();
    targets[sees_pool](address, change, live_bytes, reserved_bytes, device);
    if (is_timing)
        inside_ns += now_ns();
}
