#include "work.h"

/* In a cache line of its own, since every launch writes to it. */
static struct {
    _Alignas(128) uint64_t count;
} unpublished;

HOT_DATA uint64_t *work_clock = &unpublished.count;

void keep_work_at(uint64_t *place) { STORE(work_clock, place); }

void forget_work(void) {
    STORE(unpublished.count, 0);
    STORE(work_clock, &unpublished.count);
}
