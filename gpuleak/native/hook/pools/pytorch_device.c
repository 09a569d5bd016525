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
#include <string.h>

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

/* By ordinal. None after an attach, when each use must enter the session. */
HOT_DATA static struct pool *usual_pools[16];

static uint8_t ordinal_of(word device) { return device >> 8; }

static struct pool *usual_pool(word device) {
    if (SELDOM((uint8_t)device != PYTORCH_CUDA_DEVICE ||
               ordinal_of(device) >= COUNT_OF(usual_pools)))
        return NULL;
    struct pool *pool = LOAD(usual_pools[ordinal_of(device)]);
    return USUALLY(pool && !is_abandoned(pool) && journal_is_writable()) ? pool : NULL;
}

static struct pool *pool_of(word device) {
    static lock has_begun;
    if ((uint8_t)device != PYTORCH_CUDA_DEVICE)
        return NULL;
    struct pool *pool = find_pool(PYTORCH, (int8_t)ordinal_of(device));
    if (!pool || LOAD(was_attached))
        return pool;
    if (ordinal_of(device) < COUNT_OF(usual_pools))
        STORE(usual_pools[ordinal_of(device)], pool);
    if (!LOAD(has_begun) && try_lock(&has_begun))
        follow_pinned_allocator();
    return pool;
}

/* An earlier one would be another tracer's, which calls the hook. An attached hook comes last. */
RARE static void *find_next(void **cache, const char *name) {
    int saved_errno = errno;
    STORE(*cache, LOAD(was_attached) ? find_symbol("libc10.", name) : find_symbol_after_hook(name));
    errno = saved_errno;
    return LOAD(*cache);
}

static void *next_definition(void **cache, const char *name) {
    void *next = LOAD(*cache);
    return USUALLY(next) ? next : find_next(cache, name);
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

/* All that this calls leaves errno as it was. */
static void note_change(struct pool *pool, word address, long change, word live_bytes,
                        struct frame caller) {
    if (change <= 0) {
        release_block(pool, block_key(PYTORCH, address), -change);
        return;
    }
    uint32_t stack = pytorch_stack_of(caller);
    stack = is_first_workspace(caller, stack, change) ? 0 : stack;
    add_counted_block(pool, block_key(PYTORCH, address), address, change, stack, live_bytes);
}

__attribute__((noinline)) static void note_change_on(word device, word address, long change,
                                                     word live_bytes, struct frame caller) {
    int saved_errno = errno;
    if (enter_pools()) {
        struct pool *pool = pool_of(device);
        if (pool)
            note_change(pool, address, change, live_bytes, caller);
        leave_pools();
    }
    errno = saved_errno;
}

HOT_CODE void on_usage(void *address, long change, size_t live_bytes, size_t reserved_bytes,
                       word device) {
    struct pool *pool = usual_pool(device);
    if (USUALLY(pool))
        note_change(pool, (word)address, change, live_bytes, CALLER);
    else if ((uint8_t)device == PYTORCH_CUDA_DEVICE)
        note_change_on(device, (word)address, change, live_bytes, CALLER);
    __typeof__(on_usage) *next = next_definition(&next_usage, USAGE);
    if (USUALLY(next))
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

static void forget_usual_pools(void) { memset(usual_pools, 0, sizeof usual_pools); }
RESET_FOR_NEW_JOURNAL(forget_usual_pools);
