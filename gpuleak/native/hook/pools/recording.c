#include "pools/recording.h"

#include "core/observers.h"
#include "core/resets.h"
#include "pools/blocks.h"
#include "pools/sites.h"
#include "pools/suspects.h"

#include <string.h>

/* A period is this share of the blocks so far. The judge cuts the work into 96 cells. */
#define PERIODS 128
#define MOST_LISTED_FAILURES 4
#define MOST_LISTED_BLOCKS 200000

lock pools_lock;
void (*flush_observer)(void);

static struct schedule {
    word block_count, next_flush_at, failure_count;
} schedule;
static bool has_python_framework;

/* What the driver last gave this thread. A pool that has just grown makes its next block there. */
static __thread word newest_segment;

static void drop_block(struct block *block) {
    leave_site(block->site, block->size, block->period);
    erase_block(block);
}

RARE static void flush(bool is_exact) {
    flush_sites(is_exact, watch_site);
    schedule.next_flush_at = schedule.block_count + (schedule.block_count / PERIODS);
}

static void follow_call(const struct call *call, const struct record *record);

RARE static void note_segment(struct pool *pool, word address, word size) {
    write_pool_record(pool, POOL_SEGMENT, 0, (struct amount){1, size}, address, 0);
    struct block *segment = find_block(newest_segment);
    if (segment && address - segment->address < segment->size)
        drop_block(segment);
    newest_segment = 0;
    pool->has_segment = true;
    STORE(record_observer, follow_call);
}

word add_block(struct pool *pool, word key, word address, word size, uint32_t stack) {
    take_lock(&pools_lock);
    if (!pool->is_silent && address && (newest_segment || !pool->has_segment))
        note_segment(pool, address, size);
    struct block *stale = find_block(key);
    if (stale)
        drop_block(stale);
    struct block block = {key, address, size, find_site(pool, stack), period};
    if (block.site && put_block(&block))
        enter_site(block.site, address, size);
    else
        abandon_pool(pool, "there is no memory for its table");
    word live_bytes = pool->live.bytes;
    bool is_due = ++schedule.block_count > schedule.next_flush_at;
    if (is_due)
        flush(false);
    drop_lock(&pools_lock);
    if (is_due)
        flush_observer();
    return live_bytes;
}

bool has_block(word key) {
    take_lock(&pools_lock);
    bool is_live = find_block(key);
    drop_lock(&pools_lock);
    return is_live;
}

bool remove_block(word key) {
    take_lock(&pools_lock);
    struct block *block = find_block(key);
    if (block) {
        drop_block(block);
        count_release();
    }
    drop_lock(&pools_lock);
    return block;
}

void release_earlier_block(struct pool *pool, word size) {
    take_lock(&pools_lock);
    pool->displaced.count++;
    pool->displaced.bytes += size;
    pool->earlier_bytes -= size;
    pool->has_changed = true;
    count_release();
    drop_lock(&pools_lock);
}

void flush_pools(bool is_exact) {
    take_lock(&pools_lock);
    flush(is_exact);
    drop_lock(&pools_lock);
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
    take_lock(&pools_lock);
    /* A search for the largest batch that fits fails on purpose, and often. */
    if (schedule.failure_count++ < MOST_LISTED_FAILURES) {
        flush(true);
        if (pool->live.count <= MOST_LISTED_BLOCKS)
            list_blocks(pool);
        suspect_largest_sites(pool);
    }
    write_pool_record(pool, POOL_FAILURE, stack, (struct amount){0, size}, UNKNOWN_FREE_BYTES, 0);
    drop_lock(&pools_lock);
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
    take_lock(&pools_lock);
    schedule.block_count = 0;
    flush(true);
    drop_lock(&pools_lock);
}

/* A signal handler may call exit while this thread has the lock. */
__attribute__((destructor)) static void flush_at_exit(void) {
    if (!pool_at(0) || !enter_pools())
        return;
    for (unsigned tries = 0; tries < 100; tries++, pause_ns(MILLISECOND_NS)) {
        if (try_lock(&pools_lock)) {
            flush(true);
            drop_lock(&pools_lock);
            break;
        }
    }
    leave_pools();
}

static void forget_schedule(void) {
    pools_lock = 0;
    schedule = (struct schedule){0};
}
RESET_AFTER_FORK(forget_schedule);
