/* The table of the pools' live blocks. Its user brings the lock. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>
#include <stddef.h>

/* A key is an address, with what tells pools and devices apart in the bits above. */
#define KEY_BITS 48
#define KEY_MASK (((word)1 << KEY_BITS) - 1)

struct block {
    word key;           /* never 0 */
    word address, size; /* without an address, its key is that of the Python object that has it */
    uint32_t site, period; /* where it was made, and in which period between two flushes */
};

/* Returns false if there is no memory for it. Its key must not be in the table. */
bool put_block(const struct block *block);
struct block *find_block(word key);
void prefetch_block(word key);
void erase_block(struct block *block);

/* The next one after `block`, or the first after NULL. */
struct block *next_block(struct block *block);

/* Zeroed pages that the program's allocator knows nothing of, or NULL. */
void *map_pages(size_t size);

void unmap_blocks(void);
