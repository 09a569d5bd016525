#include "pools/sites.h"

#include "core/resets.h"
#include "core/system.h"
#include "pools/blocks.h"

#define SLOT_COUNT ((size_t)2 * MOST_SITES)
/* A site whose floor stands still is written when it has made this share more blocks. */
#define ENTERED_SHARE 16

static struct sites {
    struct site all[MOST_SITES];
    uint32_t slots[SLOT_COUNT];
} *sites;
static uint32_t site_count, first_changed;
uint32_t period;

/* Near each other in the order of their stacks, so that few pages are touched. */
static size_t home_of(const struct pool *pool, uint32_t stack) {
    return (((size_t)stack * 4) + ((word)pool / sizeof *pool % 4)) % SLOT_COUNT;
}

void prefetch_site(const struct pool *pool, uint32_t stack) {
    if (!sites)
        return;
    const struct site *site = &sites->all[sites->slots[home_of(pool, stack)]];
    __builtin_prefetch(site, 1);
    __builtin_prefetch(&site->entered, 1);
}

static uint32_t *slot_for(const struct pool *pool, uint32_t stack) {
    size_t slot = home_of(pool, stack);
    for (uint32_t index; (index = sites->slots[slot]); slot = (slot + 1) % SLOT_COUNT)
        if (sites->all[index].pool == pool && sites->all[index].stack == stack)
            break;
    return &sites->slots[slot];
}

uint32_t find_site(struct pool *pool, uint32_t stack) {
    sites = sites ? sites : map_pages(sizeof *sites);
    if (!sites)
        return 0;
    uint32_t *slot = slot_for(pool, stack);
    /* The last few are for each pool's blocks of all further stacks. */
    if (!*slot && site_count >= MOST_SITES - MOST_POOLS - 1) {
        stack = 0;
        slot = slot_for(pool, stack);
    }
    if (!*slot) {
        *slot = ++site_count;
        sites->all[*slot] = (struct site){.pool = pool, .stack = stack};
    }
    return *slot;
}

struct site *site_at(uint32_t index) { return index <= site_count ? &sites->all[index] : NULL; }

static struct site *changed_site(uint32_t index) {
    struct site *site = &sites->all[index];
    if (!site->has_changed) {
        site->has_changed = true;
        site->next_changed = first_changed;
        first_changed = index;
    }
    return site;
}

void enter_site(uint32_t index, word address, word size) {
    struct site *site = changed_site(index);
    struct pool *pool = site->pool;
    site->live.count++;
    site->live.bytes += size;
    site->entered++;
    site->born_now++;
    site->latest_address = address;
    if (site->live.bytes > site->high.bytes)
        site->high = site->live;
    pool->live.count++;
    pool->live.bytes += size;
    pool->new_count++;
    if (pool->live.bytes > pool->high_bytes)
        pool->high_bytes = pool->live.bytes;
}

static void write_ends(struct site *site) {
    if (site->ended_count)
        write_pool_record(site->pool, POOL_END, site->stack, (struct amount){site->ended_count, 0},
                          site->ended_period, 0);
    site->ended_count = 0;
}

void leave_site(uint32_t index, word size, uint32_t born) {
    struct site *site = changed_site(index);
    site->live.count--;
    site->live.bytes -= size;
    if (site->live.count < site->floor.count)
        site->floor.count = site->live.count;
    if (site->live.bytes < site->floor.bytes)
        site->floor.bytes = site->live.bytes;
    site->pool->live.count--;
    site->pool->live.bytes -= size;
    if (site->samples_to_go && born <= site->sampled_period)
        site->samples_to_go--;
    if (born == period) {
        site->born_now--;
    } else if (born == period - 1) {
        site->born_before--;
    } else {
        if (born != site->ended_period)
            write_ends(site);
        site->ended_period = born;
        site->ended_count++;
    }
}

static bool differs(struct amount left, struct amount right) {
    return left.count != right.count || left.bytes != right.bytes;
}

static void write_site(struct site *site, bool is_exact) {
    bool has_peaked = site->high.bytes > site->written_high_bytes;
    word slack = is_exact ? 0 : site->written_entered / ENTERED_SHARE;
    write_ends(site);
    if (has_peaked)
        write_pool_record(site->pool, POOL_PEAK, site->stack, site->high, site->latest_address, 0);
    site->written_high_bytes = site->high.bytes;
    if (has_peaked || site->born_before || differs(site->floor, site->written_floor) ||
        site->entered > site->written_entered + slack) {
        write_pool_record(site->pool, POOL_LEVEL, site->stack, site->floor, site->entered,
                          (word)(period - 1) << 32 | site->born_before);
        site->written_floor = site->floor;
        site->written_entered = site->entered;
    }
}

static void write_totals(void) {
    struct pool *pool;
    for (unsigned index = 0; (pool = pool_at(index)); index++) {
        if (pool->displaced.count)
            write_pool_record(pool, POOL_DISPLACED, 0, pool->displaced, 0, 0);
        pool->displaced = (struct amount){0};
        if (pool->has_changed)
            write_pool_record(pool, POOL_TOTAL, 0, pool->live, pool->high_bytes, pool->new_count);
        pool->has_changed = false;
        pool->high_bytes = pool->live.bytes;
        pool->new_count = 0;
    }
}

void flush_sites(bool is_exact, void (*watch)(struct site *site)) {
    for (uint32_t index = 1; is_exact && index <= site_count; index++)
        if (sites->all[index].entered != sites->all[index].written_entered)
            changed_site(index);
    uint32_t next = first_changed;
    first_changed = 0;
    for (uint32_t index; (index = next);) {
        struct site *site = &sites->all[index];
        next = site->next_changed;
        site->has_changed = false;
        site->pool->has_changed = true;
        watch(site);
        site->floor = is_exact ? site->live : site->floor;
        write_site(site, is_exact);
        site->born_before = site->born_now;
        site->born_now = 0;
        if (site->born_before || differs(site->floor, site->live))
            changed_site(index);
        site->floor = site->live;
    }
    write_totals();
    period++;
}

static void forget_sites(void) {
    sites = NULL;
    site_count = first_changed = 0;
}
RESET_AFTER_FORK(forget_sites);

void unmap_sites(void) {
    if (sites)
        syscall(SYS_munmap, sites, sizeof *sites);
    forget_sites();
}
