#include "pools/recording.h"

#include "core/observers.h"
#include "core/resets.h"
#include "pools/blocks.h"
#include "pools/changes.h"
#include "pools/sites.h"
#include "pools/suspects.h"

#include <errno.h>
#include <string.h>

/* A period is this share of the blocks so far. The judge cuts the work into 96 cells. */
#define PERIODS 128
#define BATCH 16384
#define PREFETCHED_CHANGES 4
#define MOST_LISTED_FAILURES 4
#define MOST_LISTED_BLOCKS 200000

void (*flush_observer)(void);

/* A framework's work leaves the caches cold, and in a batch only the first step pays for that.
 * Whoever reads the tables applies the batch first. */
HOT_DATA static struct schedule {
    lock is_locked;
    unsigned waiting_count;
    word block_count, next_flush_at, failure_count;
    const struct pool *pool_with_segment; /* the latest, which spares reading it */
} schedule;
static struct change waiting[BATCH + PREFETCHED_CHANGES];
static bool has_python_framework;

/* What the driver last gave this thread. A pool that has just grown makes its next block there. */
static __thread word newest_segment;

__attribute__((noinline)) static void apply_waiting(void) {
    int saved_errno = errno;
    apply_changes(waiting, schedule.waiting_count);
    schedule.waiting_count = 0;
    errno = saved_errno;
}

static struct change *next_change(void) {
    if (SELDOM(schedule.waiting_count == BATCH))
        apply_waiting();
    __builtin_prefetch(&waiting[schedule.waiting_count + PREFETCHED_CHANGES], 1);
    return &waiting[schedule.waiting_count++];
}

void lock_tables(void) {
    take_lock(&schedule.is_locked);
    apply_waiting();
}

void unlock_tables(void) { drop_lock(&schedule.is_locked); }

RARE static void flush(bool is_exact) {
    apply_waiting();
    flush_sites(is_exact, watch_site);
    schedule.next_flush_at = schedule.block_count + (schedule.block_count / PERIODS);
}

static void follow_call(const struct call *call, const struct record *record);

RARE static void note_segment(struct pool *pool, word address, word size) {
    int saved_errno = errno;
    apply_waiting();
    write_pool_record(pool, POOL_SEGMENT, 0, (struct amount){1, size}, address, 0);
    struct block *segment = find_block(newest_segment);
    if (segment && address - segment->address < segment->size)
        drop_block(segment);
    newest_segment = 0;
    pool->has_segment = true;
    STORE(record_observer, follow_call);
    errno = saved_errno;
}

static void check_segment(struct pool *pool, word address, word size) {
    if ((newest_segment || !pool->has_segment) && !pool->is_silent && address)
        note_segment(pool, address, size);
    if (pool->has_segment)
        schedule.pool_with_segment = pool;
}

RARE static void flush_and_unlock(void) {
    int saved_errno = errno;
    flush(false);
    unlock_tables();
    flush_observer();
    errno = saved_errno;
}

void add_counted_block(struct pool *pool, word key, word address, word size, uint32_t stack,
                       word stated_bytes) {
    take_lock(&schedule.is_locked);
    if (SELDOM(newest_segment | (pool != schedule.pool_with_segment)))
        check_segment(pool, address, size);
    *next_change() = (struct change){pool, key, address, size, stated_bytes, stack, false};
    if (++schedule.block_count > schedule.next_flush_at)
        flush_and_unlock();
    else
        unlock_tables();
}

void release_block(struct pool *pool, word key, word size) {
    take_lock(&schedule.is_locked);
    *next_change() = (struct change){.pool = pool, .key = key, .size = size, .is_release = true};
    unlock_tables();
}

bool has_block(word key) {
    lock_tables();
    bool is_live = find_block(key);
    unlock_tables();
    return is_live;
}

bool remove_block(word key) {
    lock_tables();
    bool was_live = release_if_live(key);
    unlock_tables();
    return was_live;
}

void flush_pools(bool is_exact) {
    lock_tables();
    flush(is_exact);
    unlock_tables();
}

void discard_blocks(void) {
    unmap_blocks();
    unmap_sites();
    schedule = (struct schedule){0};
    STORE(has_suspects, false);
}

/* So that the ledger can tell which of them keep a segment from being given back. */
static void list_blocks(const struct pool *pool) {
    for (struct block *block = NULL; (block = next_block(block));)
        if (site_at(block->site)->pool == pool)
            write_pool_record(pool, POOL_LIVE, site_at(block->site)->stack,
                              (struct amount){1, block->size}, block->address, 0);
}

void note_pool_failure(struct pool *pool, word size, uint32_t stack) {
    lock_tables();
    /* A search for the largest batch that fits fails on purpose, and often. */
    if (schedule.failure_count++ < MOST_LISTED_FAILURES) {
        flush(true);
        if (pool->live.count <= MOST_LISTED_BLOCKS)
            list_blocks(pool);
        suspect_largest_sites(pool);
    }
    write_pool_record(pool, POOL_FAILURE, stack, (struct amount){0, size}, UNKNOWN_FREE_BYTES, 0);
    unlock_tables();
    flush_observer();
}

static bool has_address(const struct call *call) {
    static const char *const kinds[] = {"pool_memory", "device_memory", "ipc_mapping",
                                        "host_memory", "managed_memory"};
    for (size_t index = 0; index < COUNT_OF(kinds); index++)
        if (!strcmp(call->kind, kinds[index]))
            return true;
    return false;
}

static void follow_call(const struct call *call, const struct record *record) {
    if (record->result || record->flags & (FLAG_NO_EFFECT | FLAG_IN_GRAPH) || !record->handle)
        return;
    bool is_acquired = call->action == ACTION_acquire && record->size;
    if (is_acquired)
        newest_segment = record->handle;
    if (!has_python_framework || !has_address(call))
        return;
    struct pool *pool = is_acquired ? silent_pool() : NULL;
    if (pool)
        add_block(pool, record->handle, record->handle, record->size, record->stack);
    else if (call->action == ACTION_release)
        remove_block(record->handle);
}

void follow_driver_blocks(void) {
    has_python_framework = true;
    STORE(record_observer, follow_call);
}

/* For the pytest plugin, which judges each test by itself. */
/* NOLINTNEXTLINE(misc-use-internal-linkage) */
__attribute__((visibility("default"))) void gpuleak_flush_pools(void) {
    lock_tables();
    schedule.block_count = 0;
    flush(true);
    unlock_tables();
}

/* A signal handler may call exit while this thread has the lock. */
__attribute__((destructor)) static void flush_at_exit(void) {
    if (!pool_at(0) || !enter_pools())
        return;
    for (unsigned tries = 0; tries < 100; tries++, pause_ns(MILLISECOND_NS)) {
        if (try_lock(&schedule.is_locked)) {
            flush(true);
            unlock_tables();
            break;
        }
    }
    leave_pools();
}

static void forget_schedule(void) { schedule = (struct schedule){0}; }
RESET_AFTER_FORK(forget_schedule);
