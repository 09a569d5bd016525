/* PyTorch's device allocator. It tells the profiler of every block, whether or not that runs,
 * through two functions whose place the hook takes. */
#include "core/journal.h"
#include "core/modules.h"
#include "core/resets.h"
#include "pools/callers.h"
#include "pools/imports.h"
#include "pools/pytorch.h"
#include "pools/pytorch_pinned.h"
#include "pools/recording.h"
#include "pools/workspaces.h"

#include <errno.h>

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

HOT_DATA static struct pool *latest_pool;

static struct pool *pool_of(word device) {
    static lock has_begun;
    int8_t ordinal = (int8_t)(device >> 8);
    if ((uint8_t)device != PYTORCH_CUDA_DEVICE)
        return NULL;
    struct pool *pool = LOAD(latest_pool);
    if (pool && pool->ordinal == ordinal && !LOAD(pool->is_abandoned) && journal_is_writable())
        return pool;
    pool = find_pool(PYTORCH, ordinal);
    STORE(latest_pool, pool);
    if (pool && !LOAD(has_begun) && !LOAD(was_attached) && try_lock(&has_begun))
        follow_pinned_allocator();
    return pool;
}

/* An earlier one would be another tracer's, which calls the hook. An attached hook comes last. */
static void *next_definition(void **cache, const char *name) {
    if (!LOAD(*cache))
        STORE(*cache,
              LOAD(was_attached) ? find_symbol("libc10.", name) : find_symbol_after_hook(name));
    return LOAD(*cache);
}

HOT_DATA static void *next_usage, *next_failure;

static void forget_definitions(void) {
    STORE(next_usage, NULL);
    STORE(next_failure, NULL);
}
RESET_AFTER_UNLOAD(forget_definitions);

/* The allocator's own lock is held in both, so neither may call PyTorch or take the GIL. */
#define EXPORTED_AS(name) __asm__(name) __attribute__((visibility("default")))
/* NOLINTBEGIN(misc-use-internal-linkage) */
void on_usage(void *, long, size_t, size_t, word) EXPORTED_AS(USAGE);
void on_failure(long, size_t, size_t, word) EXPORTED_AS(FAILURE);
/* NOLINTEND(misc-use-internal-linkage) */

static void note_allocation(struct pool *pool, word address, word size, word live_bytes,
                            struct frame caller) {
    uint32_t stack = pytorch_stack_of(caller);
    stack = is_first_workspace(caller, stack, size) ? 0 : stack;
    add_counted_block(pool, block_key(PYTORCH, address), address, size, stack, live_bytes);
}

HOT_CODE void on_usage(void *address, long change, size_t live_bytes, size_t reserved_bytes,
                       word device) {
    int saved_errno = errno;
    if (enter_pools()) {
        struct pool *pool = pool_of(device);
        if (pool && change > 0)
            note_allocation(pool, (word)address, change, live_bytes, CALLER);
        else if (pool)
            release_block(pool, block_key(PYTORCH, (word)address), -change);
        leave_pools();
    }
    __typeof__(on_usage) *next = next_definition(&next_usage, USAGE);
    errno = saved_errno;
    if (next)
        next(address, change, live_bytes, reserved_bytes, device);
}

void on_failure(long size, size_t live_bytes, size_t reserved_bytes, word device) {
    int saved_errno = errno;
    if (enter_pools()) {
        struct pool *pool = pool_of(device);
        if (pool)
            note_pool_failure(pool, size, pytorch_stack_of(CALLER));
        leave_pools();
    }
    __typeof__(on_failure) *next = next_definition(&next_failure, FAILURE);
    errno = saved_errno;
    if (next)
        next(size, live_bytes, reserved_bytes, device);
}

/* By other names: the loader would bind the exported ones to PyTorch's own, after an attach. */
static __typeof__(on_usage) usage_entry __attribute__((hot, alias(USAGE)));
static __typeof__(on_failure) failure_entry __attribute__((alias(FAILURE)));

const struct replacement pytorch_replacements[] = {
    {"libc10.", USAGE, "", usage_entry, &next_usage},
    {"libc10.", FAILURE, "", failure_entry, &next_failure},
    {0},
};

static void forget_latest(void) { latest_pool = NULL; }
RESET_FOR_NEW_JOURNAL(forget_latest);
