/* What the stand-in for libcuda keeps in each process. Nothing runs on its devices, and their
 * memory has addresses but no contents. */
#pragma once

#include "addresses.h"
#include "cuda_abi.h"
#include "machine.h"

#include <pthread.h>

#define POOL_CHUNK_BYTES (32 * MIB)

struct CUctx_st {
    CUdevice device;
    bool is_active;
    unsigned retains, captures, spoiled_captures;
    uint64_t id;
    block_id overhead, stack_limit;
    unsigned streams, most_streams;
};

enum range_kind {
    RANGE_DEVICE,
    RANGE_MANAGED,
    RANGE_IMPORT,
    RANGE_REGISTERED,
    RANGE_HOST,
    RANGE_MAPPED,
    RANGE_POOL,
    RANGE_OBJECT, /* an array, a module or the like, whose handle is an address that it reserves */
};

struct CUstream_st {
    CUgraph capture;
    unsigned spoiled_before;
};

/* Address space with one block behind it. Small allocations share one. */
struct span {
    CUdeviceptr base;
    uint64_t size_bytes;
    uint64_t smallest_refused; /* since the last free, which saves a search */
    block_id block;
    unsigned users;
    bool is_imported;
};

struct range {
    struct range *next;
    enum range_kind kind;
    CUdeviceptr address;
    uint64_t size_bytes, serial;
    CUcontext context;
    struct span *span;
    unsigned opens;
    struct physical *physical;
    CUmemoryPool pool;
    uint64_t charged_bytes; /* to its pool */
};

extern pthread_mutex_t driver_mutex;
extern bool is_initialised;
extern struct range *ranges;
extern CUdeviceptr last_closed; /* the next import gets it if it can, as from the real driver */

static inline void unlock_driver(pthread_mutex_t **mutex) { pthread_mutex_unlock(*mutex); }

/* Starts a call: holds the driver's lock until the function returns. */
#define ENTER()                                                                                    \
    __attribute__((cleanup(unlock_driver))) pthread_mutex_t *held = &driver_mutex;                 \
    pthread_mutex_lock(held);                                                                      \
    REQUIRE(is_initialised, CUDA_ERROR_NOT_INITIALIZED)

#define ENTER_WITH_CONTEXT()                                                                       \
    ENTER();                                                                                       \
    CUcontext context = current_context();                                                         \
    REQUIRE(context, CUDA_ERROR_INVALID_CONTEXT);                                                  \
    REQUIRE(context->is_active, CUDA_ERROR_CONTEXT_IS_DESTROYED)

#define REQUIRE_DEVICE(device)                                                                     \
    REQUIRE((device) >= 0 && (device) < visible_count(), CUDA_ERROR_INVALID_DEVICE)

/* What is queued is finished at once, unless it waits for a word in the host's memory. */
void queue_wait(CUcontext context, CUstream stream, const uint32_t *place, uint32_t value);
/* Keeps the driver's lock if the caller has it, so that other threads' calls wait too. */
void wait_for_queue(CUcontext context);

/* Ordinals follow CUDA_VISIBLE_DEVICES; the machine's numbers do not. */
int visible_count(void);
int machine_device(CUdevice device);

CUcontext current_context(void);

struct span *create_span(uint64_t size_bytes, block_id block, int protection);
struct span *span_at(CUdeviceptr base, uint64_t size_bytes, block_id block);
struct range *add_range(enum range_kind kind, CUdeviceptr address, uint64_t size_bytes,
                        struct span *span);
struct range *find_range(CUdeviceptr address);
void remove_range(struct range *range);
void remove_ranges_of(CUcontext context);

/* Adds a range with a block of its own, of no memory if the size is 0. Returns NULL when full. */
struct range *add_backed_range(enum range_kind kind, uint64_t size_bytes);

block_id block_behind(const struct range *range);

CUgraph capture_of(CUstream stream);
CUmemoryPool graph_pool(CUdevice device);
CUresult take_from_pool(CUmemoryPool pool, CUdeviceptr address, uint64_t size_bytes,
                        uint64_t charged_bytes);
/* A range's kind, or for a pool's block the kind whose memory it is like. */
enum range_kind memory_of(const struct range *range);
void return_to_pool(struct range *range);
/* At a synchronisation, pools give back what exceeds their threshold. */
void trim_pools(void);
