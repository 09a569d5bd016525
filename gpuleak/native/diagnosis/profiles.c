/* Cuts a history into cells of equal work. */
#include "exported.h"

#include <math.h>

/* A profile is a table with these rows, as in judge/evidence.py, and a column for each cell. */
struct profile {
    double *low_counts, *low_bytes, *high_bytes, *arrivals;
};

struct history {
    const double *positions;
    const int64_t *series;
    int64_t length, many_arrivals, cell_count;
};

#define AT(row, moment) history->series[((row) * history->length) + (moment)]

static int64_t cell_of(const struct history *history, int64_t moment) {
    double position = history->positions[moment];
    if (position >= (double)history->cell_count)
        return history->cell_count - 1;
    return position > 0 ? (int64_t)position : 0;
}

static int64_t arrivals_at(const struct history *history, int64_t moment) {
    return moment ? AT(ENTERED, moment) - AT(ENTERED, moment - 1) : 1;
}

/* In a thinned timeline one moment stands for many arrivals, which came at some even pace. */
static bool is_spread(const struct history *history, int64_t moment) {
    return arrivals_at(history, moment) >= history->many_arrivals &&
           cell_of(history, moment) - cell_of(history, moment - 1) > 1;
}

/* From its low before a moment, to what it still had until the next. */
static double rise_at(const struct history *history, int64_t moment, enum row levels,
                      enum row lows) {
    int64_t kept = least(AT(levels, moment), AT(lows, least(moment + 1, history->length - 1)));
    return (double)most(kept - AT(lows, moment), 0);
}

/* A dip shows at its whole depth, or later ones would seem to end higher. */
static void spread(double *figure, int64_t low, double risen, bool is_first) {
    *figure = (double)low + (is_first && (double)low < *figure ? 0 : rint(risen));
}

static void begin_cell(const struct history *history, int64_t cell, int64_t before,
                       const struct profile *profile) {
    profile->low_counts[cell] = (double)AT(COUNTS, before);
    profile->low_bytes[cell] = profile->high_bytes[cell] = (double)AT(BYTES, before);
    int64_t after = before + 1;
    if (after == history->length || !is_spread(history, after))
        return;
    int64_t first = cell_of(history, before), passed = cell - first;
    double progress = (double)passed / (double)(cell_of(history, after) - first);
    double steps = rise_at(history, after, COUNTS, LOW_COUNTS);
    /* Bytes that a few references brought came in no more steps than those did. */
    progress = steps > 0 ? floor(progress * steps) / steps : progress;
    spread(&profile->low_counts[cell], AT(LOW_COUNTS, after), steps * progress, passed == 1);
    spread(&profile->low_bytes[cell], AT(LOW_BYTES, after),
           rise_at(history, after, BYTES, LOW_BYTES) * progress, passed == 1);
}

static void add_moment(const struct history *history, int64_t moment,
                       const struct profile *profile) {
    int64_t cell = cell_of(history, moment);
    if (!moment || !is_spread(history, moment)) {
        profile->low_counts[cell] = fmin(profile->low_counts[cell], (double)AT(LOW_COUNTS, moment));
        profile->low_bytes[cell] = fmin(profile->low_bytes[cell], (double)AT(LOW_BYTES, moment));
    }
    profile->high_bytes[cell] = fmax(profile->high_bytes[cell], (double)AT(HIGH_BYTES, moment));
    profile->arrivals[cell] += (double)arrivals_at(history, moment);
}

/* `positions` has each moment's work, in cells. `table` starts as zeros. Returns the cell of the
 * last moment. */
int64_t fill_cells(const double *positions, const int64_t *series, int64_t length,
                   int64_t many_arrivals, int64_t cell_count, double *table) {
    const struct history history = {positions, series, length, many_arrivals, cell_count};
    const struct profile profile = {table, table + cell_count, table + (2 * cell_count),
                                    table + (3 * cell_count)};
    for (int64_t cell = 0, before = 0; cell < cell_count; cell++) {
        while (before + 1 < length && cell_of(&history, before + 1) < cell)
            before++;
        begin_cell(&history, cell, before, &profile);
    }
    for (int64_t moment = 0; moment < length; moment++)
        add_moment(&history, moment, &profile);
    return cell_of(&history, length - 1);
}
