/* The running totals of the blocks that one stack has made in one pool. Its user brings the lock.
 *
 * Blocks come too fast to journal, so a flush writes each site's floor: the least that it held
 * since the flush before. What is in flight then costs no record. */
#pragma once

#include "pools/pools.h"

#define MOST_SITES 65536

struct site {
    /* Each block touches these, which fit a pair of cache lines. */
    _Alignas(128) struct pool *pool;
    uint32_t stack;
    uint32_t next_changed;
    bool has_changed;
    struct amount live, floor, high;
    word entered, latest_address;
    uint32_t born_now, born_before; /* its live blocks of this period and of the last */
    uint32_t ended_period, ended_count;
    /* When the youngest sampled block was born, and how many as old must go for most to have. */
    uint32_t sampled_period, samples_to_go;

    struct amount written_floor;
    word written_high_bytes, written_entered;
    /* What suspects.c knows of it. */
    word best_floor_bytes, gain_ns, releases_at_gain, entered_at_fall;
    struct amount explained;
    uint32_t gains, gains_at_walk, passes_at_gain;
    uint32_t first_sought_period; /* no Python object had the older blocks */
    struct window {
        word end, low_bytes, last_low_bytes;
        uint32_t rises;
    } window;
};

/* Counts the flushes. */
extern uint32_t period;

/* Returns its index, or 0 if there is no room for it. */
uint32_t find_site(struct pool *pool, uint32_t stack);
void prefetch_site(const struct pool *pool, uint32_t stack);
/* NULL past the last. The first is 1. */
struct site *site_at(uint32_t index);

void enter_site(uint32_t index, word address, word size);
void leave_site(uint32_t index, word size, uint32_t born);

/* Writes what has changed, after showing each such site to `watch`. An exact flush writes what is
 * live now and not the floors. */
void flush_sites(bool is_exact, void (*watch)(struct site *site));

void unmap_sites(void);
