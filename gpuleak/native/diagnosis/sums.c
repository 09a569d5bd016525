/* Adds up holdings, which have levels only where they changed, into a series. */
#include "exported.h"

/* As in trace/model.py. */
struct level {
    int64_t moment, count, bytes, low_count, low_bytes, entered;
};
struct peak {
    int64_t moment, bytes;
};

/* As series.py packs it. Its peaks follow its levels. */
struct holding {
    int64_t level_count, peak_count, is_reclaimed;
    struct level levels[];
};

#define AT(row, moment) series[((row) * length) + (moment)]

/* Until `finish`, the totals are gains, and the extremes are distances from the totals. */
static bool add_levels(const struct holding *holding, int64_t length, int64_t *series) {
    struct level before = {0};
    for (int64_t index = 0; index < holding->level_count; index++) {
        struct level level = holding->levels[index];
        if (level.moment < 0 || level.moment >= length)
            return false;
        AT(COUNTS, level.moment) += level.count - before.count;
        AT(BYTES, level.moment) += level.bytes - before.bytes;
        /* What was reclaimed only moved here, from a holding that has its arrival. */
        if (!holding->is_reclaimed) {
            AT(ENTERED, level.moment) += level.entered - before.entered;
            AT(LOW_COUNTS, level.moment) += level.low_count - level.count;
            AT(LOW_BYTES, level.moment) += level.low_bytes - level.bytes;
        }
        before = level;
    }
    return true;
}

/* Holdings need not peak together, so only the largest excess is sure. */
static void add_peaks(const struct holding *holding, const struct peak *peaks, int64_t length,
                      int64_t *series) {
    const struct level *level = holding->levels, *end = level + holding->level_count;
    for (const struct peak *peak = peaks; peak < peaks + holding->peak_count; peak++) {
        while (level < end && level->moment < peak->moment)
            level++;
        if (level < end && level->moment == peak->moment)
            AT(HIGH_BYTES, peak->moment) =
                most(AT(HIGH_BYTES, peak->moment), peak->bytes - level->bytes);
    }
}

static void finish(int64_t length, int64_t *series) {
    for (int64_t moment = 0; moment < length; moment++) {
        if (moment) {
            AT(COUNTS, moment) += AT(COUNTS, moment - 1);
            AT(BYTES, moment) += AT(BYTES, moment - 1);
            AT(ENTERED, moment) += AT(ENTERED, moment - 1);
        }
        AT(LOW_COUNTS, moment) += AT(COUNTS, moment);
        AT(LOW_BYTES, moment) += AT(BYTES, moment);
        AT(HIGH_BYTES, moment) += AT(BYTES, moment);
    }
}

/* `series` starts as zeros. Fails if a level lies outside it. */
bool add_up(const void *holdings, int64_t holding_count, int64_t length, int64_t *series) {
    const struct holding *holding = holdings;
    for (int64_t index = 0; index < holding_count; index++) {
        const struct peak *peaks = (const struct peak *)(holding->levels + holding->level_count);
        if (!add_levels(holding, length, series))
            return false;
        if (!holding->is_reclaimed)
            add_peaks(holding, peaks, length, series);
        holding = (const struct holding *)(peaks + holding->peak_count);
    }
    finish(length, series);
    return true;
}
