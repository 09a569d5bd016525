#include "pools/changes.h"

#include "pools/sites.h"
#include "pools/suspects.h"

#define MOST_DISAGREEMENTS 16
#define LOOK_AHEAD 8

void drop_block(struct block *block) {
    leave_site(block->site, block->size, block->period);
    erase_block(block);
}

bool release_if_live(word key) {
    struct block *block = find_block(key);
    if (block) {
        drop_block(block);
        count_release();
    }
    return block;
}

static void check_count(struct pool *pool, word stated_bytes) {
    if (LOAD(was_attached) && !pool->has_earlier_bytes) {
        pool->earlier_bytes = stated_bytes - pool->live.bytes;
        pool->has_earlier_bytes = true;
    }
    bool agrees = pool->live.bytes + pool->earlier_bytes == stated_bytes;
    pool->disagreements = agrees ? 0 : pool->disagreements + 1;
    if (pool->disagreements == MOST_DISAGREEMENTS)
        abandon_pool(pool, "its blocks do not add up to its own count");
}

static void enter_block(const struct change *change) {
    struct block *stale = find_block(change->key);
    if (stale)
        drop_block(stale);
    struct block block = {change->key, change->address, change->size,
                          find_site(change->pool, change->stack), period};
    if (!block.site || !put_block(&block)) {
        abandon_pool(change->pool, "there is no memory for its table");
        return;
    }
    enter_site(block.site, block.address, block.size);
    if (change->stated_bytes)
        check_count(change->pool, change->stated_bytes);
}

static void leave_block(const struct change *change) {
    struct pool *pool = change->pool;
    if (!release_if_live(change->key) && LOAD(was_attached)) {
        pool->displaced.count++;
        pool->displaced.bytes += change->size;
        pool->earlier_bytes -= change->size;
        pool->has_changed = true;
        count_release();
    }
}

HOT_CODE __attribute__((noinline)) void apply_changes(const struct change *changes,
                                                      unsigned count) {
    for (const struct change *each = changes; each < changes + count; each++) {
        if (each + LOOK_AHEAD < changes + count) {
            prefetch_block(each[LOOK_AHEAD].key);
            prefetch_site(each[LOOK_AHEAD].pool, each[LOOK_AHEAD].stack);
        }
        if (each->is_release)
            leave_block(each);
        else if (!LOAD(each->pool->is_abandoned))
            enter_block(each);
    }
}
