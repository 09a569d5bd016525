#include "core/work.h"

#include "core/resets.h"

/* In a cache line of its own, since every launch writes to it. */
static struct {
    _Alignas(128) uint64_t count;
} unpublished;

HOT_DATA uint64_t *work_clock = &unpublished.count;

HOT_DATA bool has_graph_memory, is_guarding, dispatches_graph_launches;
bool needs_no_guards;

/* NOLINTNEXTLINE(misc-use-internal-linkage): the entry points use it */
__attribute__((used)) __thread int counted_ahead;

void keep_work_at(uint64_t *place) { STORE(work_clock, place); }

static void forget_work(void) {
    counted_ahead = 0;
    STORE(unpublished.count, 0);
    STORE(work_clock, &unpublished.count);
}
RESET_FOR_NEW_JOURNAL(forget_work);
