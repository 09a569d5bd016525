/* The packed references, found by their handles. */
#include "exported.h"

static uint64_t place_of(uint16_t space, uint64_t handle) {
    return space % 2 ? handle : handle >> PAGE_BITS;
}

static size_t home_of(const struct store *store, uint16_t space, uint64_t handle) {
    return mixed(mixed(place_of(space, handle)) + space) & (COUNT(uint32_t, NODE_INDEX) - 1);
}

/* The slot that has that node, or the empty one where it would go. */
static size_t slot_of(const struct store *store, uint16_t space, uint64_t handle) {
    const uint32_t *slots = ITEMS(uint32_t, NODE_INDEX);
    size_t at = home_of(store, space, handle);
    for (; slots[at]; at = (at + 1) & (COUNT(uint32_t, NODE_INDEX) - 1)) {
        const struct node *node = NODE(slots[at]);
        if (node->space == space && place_of(space, node->handle) == place_of(space, handle))
            break;
    }
    return at;
}

uint32_t find_node(const struct store *store, uint16_t space, uint64_t handle) {
    return ITEMS(uint32_t, NODE_INDEX)[slot_of(store, space, handle)];
}

/* For the two that a call may add, so that nothing fails half way through a step. */
bool make_room_for_nodes(struct store *store) {
    struct table *index = &store->tables[NODE_INDEX];
    if (2 * TOTAL(indexed) > COUNT(uint32_t, NODE_INDEX)) {
        if (!make_table(index, 2 * index->bytes)) {
            TOTAL(is_out_of_memory) = true;
            return false;
        }
        for (uint32_t at = 1; at < COUNT(struct node, NODES); at++)
            if (NODE(at)->space)
                ITEMS(uint32_t, NODE_INDEX)[slot_of(store, NODE(at)->space, NODE(at)->handle)] = at;
    }
    return reserve(store, NODES, 2 * sizeof(struct node));
}

/* Later entries move up into the hole, so that a search never has to step over one. */
static void unindex(struct store *store, const struct node *node) {
    uint32_t *slots = ITEMS(uint32_t, NODE_INDEX);
    size_t mask = COUNT(uint32_t, NODE_INDEX) - 1;
    size_t hole = slot_of(store, node->space, node->handle);
    for (size_t at = (hole + 1) & mask; slots[at]; at = (at + 1) & mask) {
        size_t home = home_of(store, NODE(slots[at])->space, NODE(slots[at])->handle);
        if (((at - home) & mask) >= ((at - hole) & mask)) {
            slots[hole] = slots[at];
            hole = at;
        }
    }
    slots[hole] = 0;
    TOTAL(indexed)--;
}

/* In space 0 a node has no name. */
void name_node(struct store *store, uint32_t index, uint16_t space, uint64_t handle) {
    struct node *node = NODE(index);
    if (node->space)
        unindex(store, node);
    node->space = space;
    node->handle = handle;
    if (space) {
        ITEMS(uint32_t, NODE_INDEX)[slot_of(store, space, handle)] = index;
        TOTAL(indexed)++;
    }
}

uint32_t new_node(struct store *store, uint16_t space, uint64_t handle, int64_t size) {
    uint32_t index = TOTAL(free_node);
    if (index) {
        TOTAL(free_node) = NODE(index)->next;
    } else {
        index = COUNT(struct node, NODES);
        store->tables[NODES].bytes += sizeof(struct node);
    }
    *NODE(index) = (struct node){.size = size, .next = index};
    name_node(store, index, space, handle);
    return index;
}

void free_node(struct store *store, uint32_t index) {
    name_node(store, index, 0, 0);
    *NODE(index) = (struct node){.next = TOTAL(free_node)};
    TOTAL(free_node) = index;
}

uint32_t first_of_ring(const struct store *store, uint32_t index) {
    while (!NODE(index)->shape)
        index = NODE(index)->next;
    return index;
}

unsigned list_ring(const struct store *store, uint32_t first, uint32_t *ring) {
    unsigned count = 0;
    uint32_t index = first;
    do {
        ring[count++] = index;
        index = NODE(index)->next;
    } while (index != first);
    return count;
}

/* Keeps an export that nothing references for a while: an open may have raced with the free. */
void retire(struct store *store, uint32_t allocation) {
    int64_t number = ++TOTAL(retirements);
    uint32_t *slot = ITEMS(uint32_t, RETIRED) + (number % MOST_RETIRED);
    /* Below 0, where no reference is born. */
    NODE(allocation)->born = -number;
    if (number > MOST_RETIRED && NODE(*slot)->born == MOST_RETIRED - number &&
        NODE(*slot)->next == *slot)
        free_node(store, *slot);
    *slot = allocation;
}

void log_release(struct store *store, struct release release) {
    ITEMS(struct release, RELEASES)[TOTAL(releases)++ % MOST_RELEASES] = release;
}

/* The last release of a handle. False if it is forgotten, or the ledger made it itself. */
bool store_last_release(struct store *store, unsigned space, uint64_t handle,
                        struct release *found) {
    uint64_t end = TOTAL(releases);
    for (uint64_t number = end; number && end - number < MOST_RELEASES; number--) {
        *found = ITEMS(struct release, RELEASES)[(number - 1) % MOST_RELEASES];
        if (found->handle == handle && found->space == space)
            return found->shape;
    }
    return false;
}

/* Counts a reference that the ledger has itself. No step is taken on a call that meets one. */
void store_count_unpacked(struct store *store, unsigned space, uint64_t handle, int change) {
    if (!make_room_for_nodes(store))
        return;
    uint32_t index = find_node(store, space, handle);
    if (!index && change > 0) {
        index = new_node(store, space, handle, 0);
        NODE(index)->shape = UNPACKED;
    }
    if (index && NODE(index)->shape == UNPACKED) {
        NODE(index)->size += change;
        if (!NODE(index)->size)
            free_node(store, index);
    }
    if (change < 0)
        log_release(store, (struct release){.handle = handle, .space = space});
}

/* The reference that starts in an address's page, or the one from below that reaches it. */
static uint32_t find_near(const struct store *store, uint16_t space, uint64_t address) {
    uint64_t page_bytes = 1 << PAGE_BITS;
    uint64_t reach = TOTAL(largest_size) + page_bytes;
    for (uint64_t back = 0; back < reach && back <= address; back += page_bytes) {
        uint32_t index = find_node(store, space, address - back);
        if (index && NODE(index)->shape != UNPACKED)
            return !back || address - NODE(index)->handle < (uint64_t)NODE(index)->size ? index : 0;
        if (index && back)
            break;
    }
    return 0;
}

/* A ring that a call with these fields could be about, or 0. */
uint32_t store_find_named(struct store *store, unsigned process, uint64_t handle,
                          uint64_t related) {
    const uint32_t found[] = {
        find_node(store, KEYS, related),
        process ? find_node(store, event_space(process), handle) : 0,
        process ? find_near(store, address_space(process), handle) : 0,
        process ? find_near(store, address_space(process), related) : 0,
    };
    for (size_t at = 0; at < sizeof found / sizeof *found; at++)
        if (found[at] && NODE(found[at])->shape != UNPACKED)
            return first_of_ring(store, found[at]);
    return 0;
}

/* Takes a ring out of the store, and returns how many nodes it had. */
unsigned store_take(struct store *store, uint32_t first, struct node *into) {
    uint32_t ring[MOST_NODES];
    unsigned count = list_ring(store, first, ring);
    for (unsigned at = 0; at < count; at++) {
        into[at] = *NODE(ring[at]);
        free_node(store, ring[at]);
    }
    return count;
}

/* Notes a ring of each shape, by that shape. */
void store_find_examples(struct store *store, uint32_t *rings) {
    for (uint32_t at = 1; at < COUNT(struct node, NODES); at++)
        if (NODE(at)->shape && NODE(at)->shape != UNPACKED)
            rings[NODE(at)->shape] = at;
}
