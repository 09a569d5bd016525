#include "pools/blocks.h"

#include "core/resets.h"
#include "core/system.h"

#include <sys/mman.h>

#define FIRST_CAPACITY 4096

static struct table {
    struct block *slots;
    size_t capacity, count;
} table;

void *map_pages(size_t size) {
    long pages = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    if (pages == -1)
        return NULL;
    syscall(SYS_madvise, pages, size, MADV_DONTFORK);
    return (void *)pages;
}

static size_t wrapped(size_t slot) { return slot & (table.capacity - 1); }

static size_t home_of(word key) { return wrapped(mix(key, 0)); }

static struct block *slot_for(word key) {
    size_t slot = home_of(key);
    while (table.slots[slot].key && table.slots[slot].key != key)
        slot = wrapped(slot + 1);
    return &table.slots[slot];
}

RARE static bool grow(void) {
    struct table before = table;
    size_t capacity = before.capacity ? 2 * before.capacity : FIRST_CAPACITY;
    struct block *slots = map_pages(capacity * sizeof *slots);
    if (!slots)
        return false;
    table = (struct table){slots, capacity, before.count};
    for (size_t slot = 0; slot < before.capacity; slot++)
        if (before.slots[slot].key)
            *slot_for(before.slots[slot].key) = before.slots[slot];
    if (before.slots)
        syscall(SYS_munmap, before.slots, before.capacity * sizeof *slots);
    return true;
}

bool put_block(const struct block *block) {
    if (2 * table.count >= table.capacity && !grow())
        return false;
    *slot_for(block->key) = *block;
    table.count++;
    return true;
}

struct block *find_block(word key) {
    struct block *slot = table.slots ? slot_for(key) : NULL;
    return slot && slot->key ? slot : NULL;
}

void prefetch_block(word key) {
    if (!table.slots)
        return;
    __builtin_prefetch(&table.slots[home_of(key)]);
    __builtin_prefetch(&table.slots[wrapped(home_of(key) + 1)]);
}

/* Later entries move up, so that no search has to pass over the dead. */
void erase_block(struct block *block) {
    size_t hole = block - table.slots;
    for (size_t slot = wrapped(hole + 1); table.slots[slot].key; slot = wrapped(slot + 1)) {
        if (wrapped(slot - home_of(table.slots[slot].key)) >= wrapped(slot - hole)) {
            table.slots[hole] = table.slots[slot];
            hole = slot;
        }
    }
    table.slots[hole].key = 0;
    table.count--;
}

struct block *next_block(struct block *block) {
    for (size_t slot = block ? block - table.slots + 1 : 0; slot < table.capacity; slot++)
        if (table.slots[slot].key)
            return &table.slots[slot];
    return NULL;
}

static void forget_blocks(void) { table = (struct table){0}; }
RESET_AFTER_FORK(forget_blocks);

void unmap_blocks(void) {
    if (table.slots)
        syscall(SYS_munmap, table.slots, table.capacity * sizeof *table.slots);
    forget_blocks();
}
