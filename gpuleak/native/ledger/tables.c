/* The store's memory. */
#include "exported.h"

#include <string.h>
#include <sys/mman.h>

/* Among numpy's arrays in the heap, a growing table would leave holes as large as itself. */
bool make_table(struct table *table, size_t bytes) {
    size_t room = bytes ? bytes : 1;
    void *items = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (items == MAP_FAILED)
        return false;
    if (table->items)
        munmap(table->items, table->room);
    *table = (struct table){items, bytes, room};
    return true;
}

bool reserve(struct store *store, int table, size_t more_bytes) {
    struct table *own = &store->tables[table];
    if (own->bytes + more_bytes <= own->room)
        return true;
    size_t room = own->bytes + (own->bytes / 2) + more_bytes;
    void *items = mremap(own->items, own->room, room, MREMAP_MAYMOVE);
    if (items == MAP_FAILED) {
        if (store->tables[TOTALS].bytes)
            TOTAL(is_out_of_memory) = true;
        return false;
    }
    own->items = items;
    own->room = room;
    return true;
}

void append(struct store *store, int table, const void *item, size_t bytes) {
    if (!bytes || !reserve(store, table, bytes))
        return;
    memcpy((char *)store->tables[table].items + store->tables[table].bytes, item, bytes);
    store->tables[table].bytes += bytes;
}

void store_free(struct store *store) {
    for (int table = 0; table < TABLE_COUNT; table++)
        if (store->tables[table].items)
            munmap(store->tables[table].items, store->tables[table].room);
    memset(store, 0, sizeof *store);
}

bool store_init(struct store *store) {
    /* Item 0 of a table stands for none. */
    const size_t sizes[TABLE_COUNT] = {
        [TOTALS] = sizeof(struct totals),
        [NODES] = sizeof(struct node),
        [NODE_INDEX] = 1024 * sizeof(uint32_t),
        [RETIRED] = MOST_RETIRED * sizeof(uint32_t),
        [RELEASES] = MOST_RELEASES * sizeof(struct release),
        [PROCESSES] = sizeof(struct process),
        [TALLIES] = sizeof(struct tally),
        [STEPS] = sizeof(struct step),
        [STEP_INDEX] = STEP_SLOTS * sizeof(uint32_t),
        [MISSES] = STEP_SLOTS,
    };
    for (int table = 0; table < TABLE_COUNT; table++)
        if (!make_table(&store->tables[table], sizes[table]))
            return false;
    return true;
}

bool store_load(struct store *store, int table, const void *items, uint64_t bytes) {
    store->tables[table].bytes = 0;
    append(store, table, items, bytes);
    return store->tables[table].bytes == bytes;
}
