/* The pools that this process has, and the records about them. ledger/pool_blocks.py reads those.
 */
#pragma once

#include "core/entry.h"
#include "core/session.h"

#include <stdbool.h>

#define ON_HOST (-1) /* in place of a device's ordinal */
#define MOST_POOLS 128

struct amount {
    word count, bytes;
};

/* One allocator's blocks on one device. */
struct pool {
    char name[48];
    struct amount live;
    word high_bytes, new_count; /* since the last flush */
    struct amount displaced;    /* blocks from before an attach that have gone since then */
    word earlier_bytes;         /* those that are left, where the pool says */
    word also_for;              /* a bit for each further ordinal that has no device */
    int ordinal;
    unsigned disagreements;
    uint8_t device;
    bool is_silent; /* its blocks are kept only so that a walk can look for them */
    bool is_abandoned, has_changed, has_segment, has_earlier_bytes;
};

enum pool_record {
    POOL_LEVEL,   /* what a stack kept through a period */
    POOL_PEAK,    /* a stack's new high */
    POOL_END,     /* the release of blocks that had lasted */
    POOL_TOTAL,   /* the whole pool, after its stacks */
    POOL_SEGMENT, /* a block in memory that the driver has just given */
    POOL_LIVE,    /* a block that was live when memory ran out */
    POOL_FAILURE,
    POOL_ABANDON,
    POOL_DISPLACED,
    POOL_RECORD_COUNT
};

/* Whether pools are looked into, which they are unless the user said no. */
bool sees_pools(void);
void want_pools(bool is_so);

/* Around all use of the pools, since a detach discards them. False if it has. */
static inline bool enter_pools(void) { return !LOAD(was_attached) || enter_session(); }

static inline void leave_pools(void) {
    if (LOAD(was_attached))
        leave_session();
}

/* Changes with each attach. */
unsigned pools_generation(void);

/* NULL if pools are not looked into, or nothing is being recorded. */
struct pool *find_pool(const char *name, int ordinal);
struct pool *silent_pool(void);
struct pool *pool_at(unsigned index);

void write_pool_record(const struct pool *pool, enum pool_record type, uint32_t stack,
                       struct amount amount, word related, word detail);

/* Without touching the pool, while none has been. */
bool is_abandoned(const struct pool *pool);

/* Takes back all that was said of a pool, whose figures cannot be trusted. */
void abandon_pool(struct pool *pool, const char *reason);
