/* Which sites are worth a walk of Python's objects, and what the walk found. This decides no
 * verdict. Its user brings the lock. */
#pragma once

#include "pools/sites.h"

#include <stddef.h>

#define MOST_SUSPECTS 48
#define SAMPLES_A_SUSPECT 5

/* A block to look for. inside/keepers.py reads this layout. */
struct sample {
    word site, address, size;
};

/* Set when a site has become suspect, until it has been sampled. */
extern bool has_suspects;

void count_release(void);

/* Needs no lock. `stack` is the one that its blocks will get. */
void count_backward_pass(uint32_t stack);
/* At each flush of a site. */
void watch_site(struct site *site);
/* After running out of memory, whether they have grown or not. */
void suspect_largest_sites(const struct pool *pool);

/* The oldest blocks of the largest suspects, except where a walk has looked in vain. Returns how
 * many. */
size_t sample_suspects(struct sample into[MOST_SUSPECTS * SAMPLES_A_SUSPECT]);

/* Journals what keeps a site's blocks: what they hold, and then the path if there is one. Without
 * fields it takes that back. */
void define_keeper(struct site *site, const char *const *fields, unsigned field_count);
