#include "pools/suspects.h"

#include "core/definitions.h"
#include "core/resets.h"
#include "core/system.h"
#include "pools/blocks.h"

/* A verdict of leak takes 10 gains, so this is in time for the shortest. */
#define SUSPECT_GAINS 8
#define SEPARATE_GAINS_NS (10 * MILLISECOND_NS)
#define LARGEST_AT_A_FAILURE 4
#define WINDOWS 8 /* a window is this share of a site's blocks so far */

bool has_suspects;
static word release_count;

static struct {
    uint32_t stack, count;
} backward;

void count_release(void) { release_count++; }

void count_backward_pass(uint32_t stack) {
    STORE(backward.stack, stack);
    STORE(backward.count, LOAD(backward.count) + 1);
}

void define_keeper(struct site *site, const char *const *fields, unsigned field_count) {
    site->explained = field_count ? site->live : (struct amount){0};
    site->entered_at_fall = 0;
    /* A line's first blocks may be a library's scratch memory, and the later ones a leak. */
    if (field_count == 1)
        site->first_sought_period = site->sampled_period + 1;
    begin_definitions();
    add_line("keeper");
    add_number(site->stack);
    for (unsigned index = 0; index < field_count; index++)
        add_text(fields[index]);
    end_definitions();
}

static bool is_due(const struct site *site) {
    return site->gains >= SUSPECT_GAINS && site->gains >= 2 * site->gains_at_walk;
}

/* Takes a path back if what the walk saw was only in flight. A leak is let go too, at the end of
 * the work, so the site must go on to make new blocks. */
static void check_keeper(struct site *site) {
    if (!site->entered_at_fall && !site->samples_to_go &&
        2 * site->floor.bytes < site->explained.bytes &&
        2 * site->floor.count < site->explained.count &&
        site->floor.bytes < site->written_floor.bytes + !site->floor.bytes)
        site->entered_at_fall = site->entered;
    if (site->entered_at_fall && site->entered >= site->entered_at_fall + SUSPECT_GAINS) {
        define_keeper(site, NULL, 0);
        site->gains = site->gains_at_walk = 0;
    }
}

static void suspect_unless_explained(struct site *site) {
    if (site->explained.bytes)
        return;
    site->gains = site->gains < SUSPECT_GAINS ? SUSPECT_GAINS : site->gains;
    site->gains_at_walk = 0;
    STORE(has_suspects, true);
}

/* Early periods are shorter than a step, so blocks in flight set a best floor that a small leak
 * may never pass. Windows soon span whole steps, and their lows show it. */
static void watch_lows(struct site *site) {
    struct window *window = &site->window;
    if (site->floor.bytes < window->low_bytes)
        window->low_bytes = site->floor.bytes;
    if (site->entered <= window->end)
        return;
    if (window->low_bytes < window->last_low_bytes)
        window->rises = 0;
    else if (window->low_bytes > window->last_low_bytes &&
             site->floor.bytes < site->best_floor_bytes && ++window->rises == SUSPECT_GAINS)
        suspect_unless_explained(site);
    window->last_low_bytes = window->low_bytes;
    window->low_bytes = site->live.bytes;
    window->end = site->entered + (site->entered / WINDOWS);
}

void watch_site(struct site *site) {
    check_keeper(site);
    watch_lows(site);
    /* What it gained has gone again, as a first step's activations do. */
    if (!site->floor.bytes && !site->gains_at_walk)
        site->gains = 0;
    if (site->floor.bytes <= site->best_floor_bytes)
        return;
    site->best_floor_bytes = site->floor.bytes;
    /* All the gradients of one pass are one gain. */
    if (site->stack && site->stack == LOAD(backward.stack) &&
        site->passes_at_gain == LOAD(backward.count))
        return;
    site->passes_at_gain = LOAD(backward.count);
    /* A model's weights come in one go, with nothing released between them. */
    word now = now_ns();
    if (site->releases_at_gain == release_count && now - site->gain_ns < SEPARATE_GAINS_NS)
        return;
    site->releases_at_gain = release_count;
    site->gain_ns = now;
    site->gains++;
    if (is_due(site))
        STORE(has_suspects, true);
}

/* Keeps the indexes of the `most` largest sites in order, and returns how many there are now. */
static unsigned rank_site(uint32_t *ranked, unsigned count, unsigned most, uint32_t index) {
    unsigned at = count;
    for (; at && site_at(ranked[at - 1])->live.bytes < site_at(index)->live.bytes; at--)
        if (at < most)
            ranked[at] = ranked[at - 1];
    if (at < most)
        ranked[at] = index;
    return count + (count < most);
}

void suspect_largest_sites(const struct pool *pool) {
    uint32_t ranked[LARGEST_AT_A_FAILURE];
    unsigned count = 0;
    for (uint32_t index = 1; site_at(index); index++)
        if (site_at(index)->pool == pool)
            count = rank_site(ranked, count, LARGEST_AT_A_FAILURE, index);
    for (unsigned at = 0; at < count; at++)
        suspect_unless_explained(site_at(ranked[at]));
}

static void keep_if_older(const struct block **oldest, const struct block *block) {
    for (unsigned at = 0; block && at < SAMPLES_A_SUSPECT; at++) {
        if (!oldest[at] || block->period < oldest[at]->period) {
            const struct block *displaced = oldest[at];
            oldest[at] = block;
            block = displaced;
        }
    }
}

size_t sample_suspects(struct sample into[MOST_SUSPECTS * SAMPLES_A_SUSPECT]) {
    uint32_t ranked[MOST_SUSPECTS];
    unsigned count = 0;
    STORE(has_suspects, false);
    for (uint32_t index = 1; site_at(index); index++) {
        struct site *site = site_at(index);
        /* One that is nearly suspect comes along, to spare a walk of its own. */
        bool is_near = !site->gains_at_walk && 2 * site->gains >= SUSPECT_GAINS;
        if ((is_due(site) || is_near) && site->live.count) {
            site->gains_at_walk = site->gains;
            count = rank_site(ranked, count, MOST_SUSPECTS, index);
        }
    }
    const struct block *oldest[MOST_SUSPECTS][SAMPLES_A_SUSPECT] = {{0}};
    for (struct block *block = count ? next_block(NULL) : NULL; block; block = next_block(block))
        for (unsigned at = 0; at < count; at++)
            if (ranked[at] == block->site &&
                block->period >= site_at(block->site)->first_sought_period)
                keep_if_older(oldest[at], block);
    size_t total = 0;
    for (unsigned at = 0; at < count; at++) {
        for (unsigned each = 0; each < SAMPLES_A_SUSPECT && oldest[at][each]; each++) {
            const struct block *block = oldest[at][each];
            site_at(block->site)->sampled_period = block->period;
            site_at(block->site)->samples_to_go = (each / 2) + 1;
            into[total++] = block->address
                                ? (struct sample){block->site, block->address, block->size}
                                : (struct sample){block->site, block->key & KEY_MASK, 1};
        }
    }
    return total;
}

static void forget_suspects(void) {
    has_suspects = false;
    backward.stack = 0;
}
RESET_FOR_NEW_JOURNAL(forget_suspects);
