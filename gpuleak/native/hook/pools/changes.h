/* Enters a new or a released block into the blocks' table and its site. Its user brings the lock.
 */
#pragma once

#include "pools/blocks.h"
#include "pools/pools.h"

struct change {
    struct pool *pool;
    word key, address, size;
    word stated_bytes; /* the pool's own count of its live bytes with a new block, or 0 */
    uint32_t stack;
    bool is_release;
};

void apply_changes(const struct change *changes, unsigned count);

void drop_block(struct block *block);
/* The same, counted as a release. Returns whether there was such a block. */
bool release_if_live(word key);
