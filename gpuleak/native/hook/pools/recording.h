/* Takes in the blocks of every pool, from any thread. */
#pragma once

#include "core/system.h"
#include "pools/blocks.h"
#include "pools/pools.h"

/* Around any use of the blocks, the sites and the suspects. */
void lock_tables(void);
void unlock_tables(void);

/* Pools nest, so one address may be a block of several. `name` tells them apart. */
static inline word block_key(const char *name, word address) {
    word family = 0;
    size_t length = __builtin_strlen(name);
    /* So that a constant name costs nothing. */
#pragma GCC unroll 8
    for (size_t index = 0; index < length; index++)
        family = (family * 31) + (unsigned char)name[index];
    return address ^ (family << (KEY_BITS + 6));
}

/* This and release_block leave errno as it was.
 * A pool is dropped if the live bytes that it states, unless 0, are not those of its blocks. */
void add_counted_block(struct pool *pool, word key, word address, word size, uint32_t stack,
                       word stated_bytes);

static inline void add_block(struct pool *pool, word key, word address, word size, uint32_t stack) {
    add_counted_block(pool, key, address, size, stack, 0);
}

/* Each returns whether there was one. */
bool has_block(word key);
bool remove_block(word key);

/* Quicker than remove_block, and also counts a block that was made before an attach. */
void release_block(struct pool *pool, word key, word size);

/* No block has the key 0. */
static inline void release_earlier_block(struct pool *pool, word size) {
    release_block(pool, 0, size);
}

void note_pool_failure(struct pool *pool, word size, uint32_t stack);

void flush_pools(bool is_exact);

/* Gives the tables' memory back, when no thread can be recording. */
void discard_blocks(void);

/* From now on the driver's own allocations and mappings can be walked to as well. */
void follow_driver_blocks(void);

/* Called, outside the lock, after each flush that a new block or a failure has caused. */
extern void (*flush_observer)(void);
