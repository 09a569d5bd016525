/* A bounded cache from one word to another. Readers take no lock; writers bring their own. */
#pragma once

#include "core/entry.h"
#include "core/system.h"

/* It starts small, since a short process pays for each page and a forked one for each slot. */
#define FEWEST_MAP_SLOTS ((size_t)1 << 6)
#define MOST_MAP_SLOTS ((size_t)1 << 16)

struct map_slot {
    word key, value;
};

/* A table of n slots begins at slot n, so a reader can finish in the one that was outgrown. */
struct word_map {
    size_t used;
    unsigned doublings;
    struct map_slot slots[2 * MOST_MAP_SLOTS];
};

static inline size_t map_capacity(const struct word_map *map) {
    return FEWEST_MAP_SLOTS << LOAD(map->doublings);
}

static inline size_t first_slot(word key, size_t capacity) {
    return ((key * 0x9e3779b97f4a7c15U) >> 48) & (capacity - 1);
}

/* Returns 0 for a key that is absent. */
static inline word map_get(const struct word_map *map, word key) {
    size_t capacity = map_capacity(map);
    const struct map_slot *table = map->slots + capacity;
    for (size_t slot = first_slot(key, capacity);; slot = (slot + 1) & (capacity - 1)) {
        word found = LOAD(table[slot].key);
        if (found == key) {
            word value = LOAD(table[slot].value);
            return LOAD(table[slot].key) == key ? value : 0;
        }
        if (!found)
            return 0;
    }
}

static inline void clear_table(struct word_map *map, size_t capacity) {
    for (size_t slot = capacity; slot < 2 * capacity; slot++)
        STORE(map->slots[slot].key, 0);
}

static inline void put_in_table(struct word_map *map, size_t capacity, struct map_slot entry) {
    struct map_slot *table = map->slots + capacity;
    size_t slot = first_slot(entry.key, capacity);
    while (LOAD(table[slot].key))
        slot = (slot + 1) & (capacity - 1);
    STORE(table[slot].value, entry.value);
    STORE(table[slot].key, entry.key);
}

static inline void map_clear(struct word_map *map) {
    if (map->used)
        clear_table(map, map_capacity(map));
    map->used = 0;
}

static inline void map_grow(struct word_map *map) {
    size_t capacity = map_capacity(map);
    /* A fork may have left it half filled. */
    clear_table(map, 2 * capacity);
    for (size_t slot = capacity; slot < 2 * capacity; slot++)
        if (map->slots[slot].key)
            put_in_table(map, 2 * capacity, map->slots[slot]);
    STORE(map->doublings, map->doublings + 1);
}

/* A full map starts again, which bounds its memory at the cost of learning things twice. */
static inline void map_put(struct word_map *map, word key, word value) {
    if (map->used >= MOST_MAP_SLOTS * 3 / 4)
        map_clear(map);
    else if (map->used >= map_capacity(map) / 4 && map_capacity(map) < MOST_MAP_SLOTS)
        map_grow(map);
    map->used++;
    put_in_table(map, map_capacity(map), (struct map_slot){key, value});
}
