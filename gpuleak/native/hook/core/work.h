/* The work clock: how many launches, copies and fills this process has made. */
#pragma once

#include "core/system.h"

/* The entry points add to it without a lock. Threads may lose a count, which changes no trend. */
extern uint64_t *work_clock;

/* Whether any graph of this process allocates or frees. Until then, launches are only counted. */
extern bool has_graph_memory;

/* Whether rows' guards run. Only reclaiming sets it. */
extern bool is_guarding;

/* Set at load if they never will. Other libraries' constructors look calls up before that. */
extern bool needs_no_guards;

/* Set with either of those, since an entry point has room for one test. */
extern bool dispatches_graph_launches;

static inline uint64_t read_work(void) {
    return __atomic_load_n(LOAD(work_clock), __ATOMIC_RELAXED);
}

static inline void count_work(void) {
    uint64_t *clock = LOAD(work_clock);
    __atomic_store_n(clock, __atomic_load_n(clock, __ATOMIC_RELAXED) + 1, __ATOMIC_RELAXED);
}

/* From now on it is counted there. That memory must stay for as long as the process does. */
void keep_work_at(uint64_t *place);
