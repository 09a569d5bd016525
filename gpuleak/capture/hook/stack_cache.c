#include "stack_cache.h"

#include "modules.h"
#include "system.h"

#include <string.h>

#define ENTRY_BITS 9

/* One that a fork leaves busy is simply never used again. */
static struct entry {
    _Alignas(64) lock busy;
    unsigned generation;
    struct frame first;
    word stack_top, key;
    struct clues clues;
} entries[1 << ENTRY_BITS];

static struct entry *take_entry(struct frame first) {
    struct entry *entry = &entries[mix(first.pc, first.sp << 16) >> (64 - ENTRY_BITS)];
    return try_lock(&entry->busy) ? entry : NULL;
}

__attribute__((no_sanitize("address", "thread"))) static bool still_hold(const struct clues *clues,
                                                                         word sp) {
    word difference = 0;
    for (unsigned index = 0; index < clues->count; index++)
        difference |= *(const word *)(sp + clues->offsets[index]) ^ clues->values[index];
    return !difference;
}

word recall_stack(struct frame first, word stack_top) {
    struct entry *entry = take_entry(first);
    if (!entry)
        return 0;
    bool is_same = entry->first.pc == first.pc && entry->first.sp == first.sp &&
                   entry->stack_top == stack_top && entry->generation == module_generation() &&
                   (!entry->clues.needs_first_fp || entry->first.fp == first.fp) &&
                   still_hold(&entry->clues, first.sp);
    word key = is_same ? entry->key : 0;
    drop_lock(&entry->busy);
    return key;
}

void remember_stack(struct frame first, word stack_top, const struct clues *clues, word key) {
    struct entry *entry = clues->count <= MOST_CLUES ? take_entry(first) : NULL;
    if (!entry)
        return;
    entry->generation = module_generation();
    entry->first = first;
    entry->stack_top = stack_top;
    entry->key = key;
    entry->clues.count = clues->count;
    entry->clues.needs_first_fp = clues->needs_first_fp;
    memcpy(entry->clues.offsets, clues->offsets, clues->count * sizeof *clues->offsets);
    memcpy(entry->clues.values, clues->values, clues->count * sizeof *clues->values);
    drop_lock(&entry->busy);
}
