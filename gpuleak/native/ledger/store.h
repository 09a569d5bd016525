/* A busy node's ordinary buffers and events, packed, and the steps that the ledger's rules were
 * seen to take on them. No rule is written here: docs/internals.md says how steps are learned.
 * ledger/packed/compiled.py mirrors the layouts. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOST_NODES 10       /* in one ring */
#define PAGE_BITS 21        /* no two packed references start in one page */
#define UNPACKED UINT16_MAX /* the shape of a node that only counts the ledger's own references */
#define KEYS 1              /* the space of export keys */
#define CALL_NUMBERS 512
#define STEP_SLOTS 65536
#define MOST_RETIRED 16384
#define MOST_RELEASES 32768

enum role { NO_ROLE, ALLOCATE, EXPORT, OPEN, RELEASE_ADDRESS, CREATE_EVENT, RELEASE_EVENT };
enum charge { CHARGE_NOTHING, CHARGE_SIZE, CHARGE_BLOCK };

/* A ring of nodes is an event, or an allocation and then its references. The first has the shape.
 * An allocation's handle is its export key, and its size is its block's. */
struct node {
    uint64_t handle;
    int64_t size, born;
    uint32_t next;
    uint16_t space, shape;
};

struct process {
    int64_t work, launches;
    bool counts_work, in_shutdown, has_worked;
    uint8_t roles[CALL_NUMBERS];
};

/* All that decides what a call does. */
struct situation {
    uint64_t call_device, context;
    uint32_t stack;
    uint16_t process, shape, position, in_shutdown;
    uint32_t zero;
};

/* One reference's way from a holding to another. Holding 0 is none. */
struct move {
    uint32_t position, from, from_charge, to, to_charge;
};

struct step {
    struct situation situation;
    int64_t granule, count, first_ns, last_ns;
    uint32_t shape, first_move, move_count;
};

/* Births, or deaths, that fall in the same bins of a holding's lives. */
struct cohort {
    int64_t holding, born, ended, count;
};

/* How a holding has changed since the last report. */
struct tally {
    struct {
        int64_t holding, count, bytes, entered, low_count, low_bytes, high_count, high_bytes;
    } change;
    struct cohort births, deaths;
    int64_t origin;
    uint32_t holder, owner, bin_bits;
};

struct release {
    uint64_t handle;
    uint32_t stack;
    uint16_t space, shape, position, was_swept;
};

struct table {
    void *items;
    uint64_t bytes, room;
};

enum {
    TOTALS,
    NODES,
    NODE_INDEX,
    RETIRED,
    RELEASES,
    PROCESSES,
    TALLIES,
    STEPS,
    STEP_INDEX,
    MOVES,
    MISSES,
    /* The rest are emptied by each report. */
    CHANGED,
    TAKEN_STEPS,
    WORKERS,
    COHORTS,
    REPORT,
    TABLE_COUNT
};

struct totals {
    uint64_t indexed, retirements, releases;
    int64_t largest_size;
    uint32_t free_node;
    bool is_out_of_memory;
};

/* Its whole state is in flat tables, so that a checkpoint only copies them. */
struct store {
    struct table tables[TABLE_COUNT];
};

#define ITEMS(type, name) ((type *)store->tables[name].items)
#define COUNT(type, name) (store->tables[name].bytes / sizeof(type))
#define NODE(index) (ITEMS(struct node, NODES) + (index))
#define TOTAL(field) (ITEMS(struct totals, TOTALS)->field)

static inline uint16_t address_space(unsigned process) { return 2 * process; }
static inline uint16_t event_space(unsigned process) { return (2 * process) + 1; }

static inline uint64_t mixed(uint64_t word) {
    word *= 0x9E3779B97F4A7C15U;
    return word ^ (word >> 32);
}

/* tables.c */
/* Replaces it by one of so many zeros. */
bool make_table(struct table *table, size_t bytes);
bool reserve(struct store *store, int table, size_t more_bytes);
void append(struct store *store, int table, const void *item, size_t bytes);

/* nodes.c */
bool make_room_for_nodes(struct store *store);
uint32_t find_node(const struct store *store, uint16_t space, uint64_t handle);
uint32_t new_node(struct store *store, uint16_t space, uint64_t handle, int64_t size);
void name_node(struct store *store, uint32_t index, uint16_t space, uint64_t handle);
void free_node(struct store *store, uint32_t index);
uint32_t first_of_ring(const struct store *store, uint32_t index);
unsigned list_ring(const struct store *store, uint32_t first, uint32_t *ring);
void retire(struct store *store, uint32_t allocation);
void log_release(struct store *store, struct release release);

/* tallies.c */
void adjust(struct store *store, uint32_t holding, int64_t count, int64_t bytes);
int64_t begin_life(struct store *store, uint32_t holding);
void end_life(struct store *store, uint32_t holding, int64_t born);
