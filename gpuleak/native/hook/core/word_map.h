/* A fixed-size cache from one word to another. Readers take no lock; writers bring their own. */
#pragma once

#include "core/entry.h"
#include "core/system.h"

#define WORD_MAP_SLOTS ((size_t)1 << 16)

struct word_map {
    size_t used;
    struct {
        word key, value;
    } slots[WORD_MAP_SLOTS];
};

static inline size_t first_slot(word key) { return (key * 0x9e3779b97f4a7c15U) >> 48; }

/* Returns 0 for a key that is absent. */
static inline word map_get(const struct word_map *map, word key) {
    for (size_t slot = first_slot(key);; slot = (slot + 1) % WORD_MAP_SLOTS) {
        word found = LOAD(map->slots[slot].key);
        if (found == key) {
            word value = LOAD(map->slots[slot].value);
            return LOAD(map->slots[slot].key) == key ? value : 0;
        }
        if (!found)
            return 0;
    }
}

static inline void map_clear(struct word_map *map) {
    /* Skipping empty slots leaves untouched pages unbacked. */
    for (size_t slot = 0; map->used && slot < WORD_MAP_SLOTS; slot++)
        if (LOAD(map->slots[slot].key))
            STORE(map->slots[slot].key, 0);
    map->used = 0;
}

/* A full map starts again, which bounds its memory at the cost of learning things twice. */
static inline void map_put(struct word_map *map, word key, word value) {
    if (map->used >= WORD_MAP_SLOTS * 3 / 4)
        map_clear(map);
    size_t slot = first_slot(key);
    while (LOAD(map->slots[slot].key))
        slot = (slot + 1) % WORD_MAP_SLOTS;
    map->used++;
    STORE(map->slots[slot].value, value);
    STORE(map->slots[slot].key, key);
}
