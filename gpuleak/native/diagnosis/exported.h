/* What diagnosis/compiled.py calls: loops over a few dozen figures, which run for each call path
 * of each process. numpy takes longer to start on those than to do them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))

/* A series is a table with these rows, as in diagnosis/series.py, and a column for each moment. */
enum row { COUNTS, BYTES, LOW_COUNTS, LOW_BYTES, HIGH_BYTES, ENTERED };

static inline int64_t least(int64_t one, int64_t other) { return one < other ? one : other; }
static inline int64_t most(int64_t one, int64_t other) { return one > other ? one : other; }

/* sums.c */
EXPORTED bool add_up(const void *holdings, int64_t holding_count, int64_t length, int64_t *series);

/* profiles.c */
EXPORTED int64_t fill_cells(const double *positions, const int64_t *series, int64_t length,
                            int64_t many_arrivals, int64_t cell_count, double *table);
