/* What ledger/packed/compiled.py calls. */
#pragma once

#include "store.h"

#define EXPORTED __attribute__((visibility("default")))

struct row;
struct stop;

/* tables.c */
EXPORTED void store_free(struct store *store);
EXPORTED bool store_init(struct store *store);
EXPORTED bool store_load(struct store *store, int table, const void *items, uint64_t bytes);

/* nodes.c */
EXPORTED bool store_last_release(struct store *store, unsigned space, uint64_t handle,
                                 struct release *found);
EXPORTED void store_count_unpacked(struct store *store, unsigned space, uint64_t handle,
                                   int change);
EXPORTED uint32_t store_find_named(struct store *store, unsigned process, uint64_t handle,
                                   uint64_t related);
EXPORTED unsigned store_take(struct store *store, uint32_t first, struct node *into);
EXPORTED void store_find_examples(struct store *store, uint32_t *rings);

/* steps.c */
EXPORTED bool store_set_process(struct store *store, unsigned number, int64_t work,
                                int64_t launches, bool counts_work, bool in_shutdown);
EXPORTED void store_set_role(struct store *store, unsigned process, unsigned call, unsigned role);
EXPORTED uint32_t store_add_step(struct store *store, const struct situation *situation,
                                 unsigned shape, int64_t granule, const struct move *moves,
                                 unsigned move_count);
EXPORTED void store_forget_steps(struct store *store);
EXPORTED int64_t store_replay(struct store *store, const struct row *rows, int64_t count,
                              int64_t until_moment, bool has_changed, struct stop *stop);
EXPORTED void store_sweep(struct store *store, const uint32_t *step_by_shape, uint32_t stack);

/* tallies.c */
EXPORTED uint32_t store_add_holding(struct store *store, unsigned holder, unsigned owner,
                                    int64_t origin);
EXPORTED bool store_report(struct store *store);
