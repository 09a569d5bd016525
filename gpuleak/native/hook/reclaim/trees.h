/* libc's search trees, for entries that the caller allocates. */
#pragma once

#include "core/entry.h"

#include <search.h>
#include <stdbool.h>

typedef int tree_order(const void *, const void *);

static inline int compare(word left, word right) { return (left > right) - (left < right); }

/* Ranges that overlap are equal, so an address finds the range that it lies in. */
static inline int compare_ranges(word start, word size, word other_start, word other_size) {
    return (start >= other_start + other_size) - (other_start >= start + size);
}

static inline void *find_in(void *const *tree, const void *like, tree_order *order) {
    void **node = tfind(like, tree, order);
    return node ? *node : NULL;
}

static inline bool add_to(void **tree, void *entry, tree_order *order) {
    void **node = tsearch(entry, tree, order);
    return node && *node == entry;
}
