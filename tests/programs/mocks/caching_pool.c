/* A caching pool on the driver, for a PyTorch that was built without CUDA. Preloaded, it takes the
 * place of the CPU allocator and reports its blocks as PyTorch's CUDA allocator does. So real
 * tensors lie in the stand-in's device memory, which this makes readable.
 *
 * Like the real one it splits segments, joins free neighbours, and gives free segments back only
 * when it runs out. POOL_LIMIT_MIB says when that is. */
#include "case.h"

#include <pthread.h>
#include <sys/mman.h>

#define DEVICE_0 1
#define SMALL_BYTES MIB

void report_usage(void *, long, size_t, size_t, unsigned long) __asm__(
    "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_failure(long, size_t, size_t, unsigned long) __asm__(
    "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE");
void *allocate(size_t size) __asm__("_ZN3c109alloc_cpuEm");
void release(void *address) __asm__("_ZN3c108free_cpuEPv");
void throw_bad_alloc(void) __asm__("_ZSt17__throw_bad_allocv");

struct piece {
    char *address;
    size_t size;
    bool is_free, is_small, starts_segment;
    struct piece *next;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct piece *pieces;
static size_t live_bytes, reserved_bytes;
static CUcontext context;
static pid_t owner;

/* Until then, and in a forked child, tensors are the host's. */
void start_pool(void) {
    start_gpu();
    CHECK(cuCtxGetCurrent(&context));
    owner = getpid();
}

size_t count_live_bytes(void) { return live_bytes; }

void give_segments_back(void) {
    for (struct piece **link = &pieces, *each; (each = *link);) {
        if (each->is_free && each->starts_segment && (!each->next || each->next->starts_segment)) {
            CHECK(cuMemFree_v2((CUdeviceptr)each->address));
            reserved_bytes -= each->size;
            *link = each->next;
            free(each);
        } else {
            link = &each->next;
        }
    }
}

static struct piece *add_segment(size_t size) {
    const char *limit = getenv("POOL_LIMIT_MIB");
    bool is_small = size <= SMALL_BYTES;
    size = is_small ? 2 * MIB : size < 10 * MIB ? 20 * MIB : (size + (2 * MIB) - 1) & -(2 * MIB);
    CUdeviceptr address;
    if ((limit && reserved_bytes + size > atol(limit) * MIB) || cuMemAlloc_v2(&address, size))
        return NULL;
    CHECK(mprotect((void *)address, size, PROT_READ | PROT_WRITE));
    struct piece *piece = malloc(sizeof *piece);
    *piece = (struct piece){(char *)address, size, true, is_small, true, pieces};
    reserved_bytes += size;
    return pieces = piece;
}

static struct piece *find_room(size_t size) {
    struct piece *best = NULL;
    for (struct piece *each = pieces; each; each = each->next)
        if (each->is_free && each->size >= size && each->is_small == (size <= SMALL_BYTES) &&
            (!best || each->size < best->size))
            best = each;
    best = best ? best : add_segment(size);
    if (!best)
        give_segments_back();
    return best ? best : add_segment(size);
}

void *allocate(size_t size) {
    size = (size + 511) & -(size_t)512;
    if (!size || owner != getpid())
        return size ? aligned_alloc(512, size) : NULL;
    pthread_mutex_lock(&mutex);
    CHECK(cuCtxSetCurrent(context));
    struct piece *piece = find_room(size);
    if (!piece) {
        report_failure((long)size, live_bytes, reserved_bytes, DEVICE_0);
        pthread_mutex_unlock(&mutex);
        throw_bad_alloc();
    }
    if (piece->size > size) {
        struct piece *rest = malloc(sizeof *rest);
        *rest = (struct piece){piece->address + size, piece->size - size, true,
                               piece->is_small,       false,              piece->next};
        piece->next = rest;
    }
    piece->size = size;
    piece->is_free = false;
    live_bytes += size;
    report_usage(piece->address, (long)size, live_bytes, reserved_bytes, DEVICE_0);
    /* For the kernel that would fill it. */
    CHECK(cuMemsetD8Async((CUdeviceptr)piece->address, 0, 1, NULL));
    pthread_mutex_unlock(&mutex);
    return piece->address;
}

static void join_with_next(struct piece *piece) {
    struct piece *next = piece ? piece->next : NULL;
    if (next && piece->is_free && next->is_free && !next->starts_segment) {
        piece->size += next->size;
        piece->next = next->next;
        free(next);
    }
}

void release(void *address) {
    bool is_owner = owner == getpid();
    if (is_owner)
        pthread_mutex_lock(&mutex);
    struct piece *before = NULL;
    struct piece *piece = pieces;
    for (; piece && piece->address != address; piece = piece->next)
        before = piece;
    if (!piece) {
        free(address);
    } else if (is_owner) {
        piece->is_free = true;
        live_bytes -= piece->size;
        report_usage(address, -(long)piece->size, live_bytes, reserved_bytes, DEVICE_0);
        join_with_next(piece);
        join_with_next(before);
    }
    if (is_owner)
        pthread_mutex_unlock(&mutex);
}
