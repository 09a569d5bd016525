/* Adds up what the steps did to the holdings, for the ledger to take over in one go. */
#include "exported.h"

#define BINS 64 /* as in ledger/work.py */
#define TALLY(holding) (ITEMS(struct tally, TALLIES) + (holding))

/* `owner` is 0 where the holder is the owner. Returns the holding's number. */
uint32_t store_add_holding(struct store *store, unsigned holder, unsigned owner, int64_t origin) {
    struct tally tally = {.origin = origin, .holder = holder, .owner = owner};
    append(store, TALLIES, &tally, sizeof tally);
    return COUNT(struct tally, TALLIES) - 1;
}

static int64_t least(int64_t one, int64_t other) { return one < other ? one : other; }
static int64_t most(int64_t one, int64_t other) { return one > other ? one : other; }

void adjust(struct store *store, uint32_t holding, int64_t count, int64_t bytes) {
    __typeof__(TALLY(0)->change) *change = &TALLY(holding)->change;
    if (!change->holding) {
        change->holding = holding;
        change->low_count = change->low_bytes = INT64_MAX;
        change->high_count = change->high_bytes = INT64_MIN;
        append(store, CHANGED, &holding, sizeof holding);
    }
    change->count += count;
    change->bytes += bytes;
    if (count > 0 || bytes > 0) {
        change->entered += count;
        change->high_count = most(change->high_count, change->count);
        change->high_bytes = most(change->high_bytes, change->bytes);
    } else {
        change->low_count = least(change->low_count, change->count);
        change->low_bytes = least(change->low_bytes, change->bytes);
    }
}

/* The work since the holding's first birth. Its bins here are never wider than the ledger's. */
static int64_t clock_of(const struct store *store, struct tally *tally) {
    const struct process *processes = ITEMS(struct process, PROCESSES);
    int64_t now = processes[tally->holder].work + processes[tally->owner].work - tally->origin;
    while (now >> tally->bin_bits >= BINS)
        tally->bin_bits++;
    return now;
}

static void close_cohort(struct store *store, struct cohort *cohort) {
    if (cohort->count)
        append(store, COHORTS, cohort, sizeof *cohort);
    cohort->count = 0;
}

static void join(struct store *store, struct cohort *cohort, struct cohort one) {
    uint32_t bits = TALLY(one.holding)->bin_bits;
    if (cohort->count && !((cohort->born ^ one.born) >> bits) &&
        !((cohort->ended ^ one.ended) >> bits)) {
        cohort->count++;
        return;
    }
    close_cohort(store, cohort);
    *cohort = one;
}

int64_t begin_life(struct store *store, uint32_t holding) {
    int64_t born = clock_of(store, TALLY(holding));
    join(store, &TALLY(holding)->births, (struct cohort){holding, born, -1, 1});
    return born;
}

void end_life(struct store *store, uint32_t holding, int64_t born) {
    int64_t now = clock_of(store, TALLY(holding));
    join(store, &TALLY(holding)->deaths, (struct cohort){holding, born, now, 1});
}

/* Fills REPORT with four counts, and then as many changes, cohorts, steps and clocks. */
bool store_report(struct store *store) {
    const uint32_t *changed = ITEMS(uint32_t, CHANGED);
    for (size_t at = 0; at < COUNT(uint32_t, CHANGED); at++) {
        close_cohort(store, &TALLY(changed[at])->births);
        close_cohort(store, &TALLY(changed[at])->deaths);
    }
    const int64_t counts[] = {COUNT(uint32_t, CHANGED), COUNT(struct cohort, COHORTS),
                              COUNT(uint32_t, TAKEN_STEPS), COUNT(uint32_t, WORKERS)};
    store->tables[REPORT].bytes = 0;
    append(store, REPORT, counts, sizeof counts);
    for (size_t at = 0; at < COUNT(uint32_t, CHANGED); at++) {
        struct tally *tally = TALLY(changed[at]);
        append(store, REPORT, &tally->change, sizeof tally->change);
        tally->change = (__typeof__(tally->change)){0};
    }
    append(store, REPORT, ITEMS(void, COHORTS), store->tables[COHORTS].bytes);
    for (size_t at = 0; at < COUNT(uint32_t, TAKEN_STEPS); at++) {
        uint32_t number = ITEMS(uint32_t, TAKEN_STEPS)[at];
        struct step *step = ITEMS(struct step, STEPS) + number;
        const int64_t row[] = {number, step->count, step->first_ns, step->last_ns};
        append(store, REPORT, row, sizeof row);
        step->count = 0;
    }
    for (size_t at = 0; at < COUNT(uint32_t, WORKERS); at++) {
        uint32_t number = ITEMS(uint32_t, WORKERS)[at];
        struct process *process = ITEMS(struct process, PROCESSES) + number;
        const int64_t row[] = {number, process->work, process->launches};
        append(store, REPORT, row, sizeof row);
        process->has_worked = false;
    }
    for (int table = CHANGED; table < REPORT; table++)
        store->tables[table].bytes = 0;
    return !TOTAL(is_out_of_memory);
}
