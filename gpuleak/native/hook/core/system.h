/* Plain system calls. Unlike libc's wrappers they are no cancellation points, no other preloaded
 * tool sees them, and they need no symbol version newer than glibc 2.28. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* A driver's system call leaves the caches cold, so the hook's cost is mostly the pages that it
 * touches. What each call needs is kept together, and the rest out of its way. */
#define HOT_DATA __attribute__((section(".data.hot")))
#define HOT_CODE __attribute__((hot, flatten))
#define RARE __attribute__((cold, noinline))
/* A cold processor takes no branch, so the usual way must be the straight one. */
#define USUALLY(condition) __builtin_expect(!!(condition), 1)
#define SELDOM(condition) __builtin_expect(!!(condition), 0)

/* A container may have a clock of its own. Journals are in the host's time. */
extern int64_t clock_offset_ns;
void find_clock_offset(void);

static inline uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec - clock_offset_ns;
}

static inline void pause_ns(long duration_ns) {
    struct timespec pause = {0, duration_ns};
    syscall(SYS_nanosleep, &pause, NULL);
}

#define MILLISECOND_NS ((uint64_t)1000000)

static inline int open_file(const char *path, int flags) {
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

static inline void close_file(int descriptor) { syscall(SYS_close, descriptor); }

static inline long read_at(int descriptor, void *into, size_t size, long offset) {
    return syscall(SYS_pread64, descriptor, into, size, offset);
}

/* The kernel does the reading, so a bad address is no fault. */
static inline bool read_safely(uint64_t address, void *into, size_t size) {
    struct iovec local = {into, size};
    struct iovec remote = {(void *)address, size};
    return syscall(SYS_process_vm_readv, getpid(), &local, 1L, &remote, 1L, 0L) == (long)size;
}

static inline uint64_t mix(uint64_t hash, uint64_t value) {
    __uint128_t product = (__uint128_t)(hash ^ value ^ 0x243f6a8885a308d3U) * 0x9e3779b97f4a7c15U;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* In a sum of mixes no read waits for another. A salt that grows by this keeps their order. */
#define SALT_STEP 0xd1b54a32d192ed03U

/* For a handle of whole words whose layout is undocumented, so that all of it counts. */
static inline uint64_t key_of_bytes(const void *bytes, size_t count) {
    uint64_t key = 0;
    for (size_t index = 0; index < count / sizeof key; index++) {
        uint64_t part;
        __builtin_memcpy(&part, (const char *)bytes + (index * sizeof part), sizeof part);
        key = mix(mix(key, part), index);
    }
    return key;
}

/* A lock that a forked child can reset by zeroing it. */
typedef int lock;

static inline bool try_lock(lock *held) { return !__atomic_exchange_n(held, 1, __ATOMIC_ACQUIRE); }

/* Sleeping, not spinning, lets a holder of lower priority run. */
__attribute__((unused)) RARE static void wait_for_lock(lock *held) {
    int saved_errno = errno;
    do
        pause_ns(20000);
    while (!try_lock(held));
    errno = saved_errno;
}

static inline void take_lock(lock *held) {
    if (!try_lock(held))
        wait_for_lock(held);
}

static inline void drop_lock(lock *held) { __atomic_store_n(held, 0, __ATOMIC_RELEASE); }

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
