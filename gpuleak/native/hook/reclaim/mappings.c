#include "reclaim/mappings.h"

#include "core/log.h"
#include "core/passing.h"
#include "core/resets.h"
#include "core/system.h"
#include "reclaim/debts.h"
#include "reclaim/trees.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* A transfer that began before its sender died may still finish. */
#define GRACE_NS (1000 * MILLISECOND_NS)
#define CACHED_OWNERS 64

struct mapping {
    struct debt_terms terms;
    word size;
    void *context;
    struct listing *listing; /* NULL if it is never reclaimed */
    unsigned opens;
    uint64_t orphaned_ns;
    LIST_ENTRY(mapping) link;
};

static struct {
    lock busy;
    void *by_address;
    LIST_HEAD(, mapping) all;
    word unlisted_count; /* when none was stale */
} mappings;

static void forget_after_fork(void) { memset(&mappings, 0, sizeof mappings); }
RESET_AFTER_FORK(forget_after_fork);

static int order(const void *left, const void *right) {
    const struct mapping *one = left;
    const struct mapping *other = right;
    return compare_ranges(one->terms.address, one->size, other->terms.address, other->size);
}

static struct mapping *find_mapping(word address, word size) {
    return find_in(&mappings.by_address, &(struct mapping){.terms.address = address, .size = size},
                   order);
}

static void remove_mapping(struct mapping *mapping) {
    tdelete(mapping, &mappings.by_address, order);
    LIST_REMOVE(mapping, link);
    free(mapping);
}

static void add_mapping(struct mapping opened) {
    struct mapping *mapping = malloc(sizeof *mapping);
    if (mapping)
        *mapping = opened;
    if (mapping && add_to(&mappings.by_address, mapping, order))
        LIST_INSERT_HEAD(&mappings.all, mapping, link);
    else
        free(mapping);
}

static bool is_stale(const struct mapping *mapping) {
    return mapping->listing && LOAD(mapping->listing->key) != mapping->terms.key;
}

bool note_open(const struct runtime *runtime, word address, word key, struct listing *listing,
               struct holder holder) {
    struct pointer pointer;
    word context = runtime->describe(address, &pointer) ? pointer.context_id : 0;
    struct mapping opened = {
        .terms = {address, holder.id, context, key, pointer.block_start, pointer.block_bytes,
                  runtime},
        .size = pointer.size ? pointer.size : 1,
        .context = pointer.context,
        .listing = holder.is_allowed && context ? listing : NULL,
        .opens = 1,
    };
    take_lock(&mappings.busy);
    struct mapping *mapping = find_mapping(address, 1);
    if (mapping && mapping->terms.address == address && mapping->terms.key == key) {
        mapping->opens++;
        /* Two holders' closes cannot be told apart for sure. */
        if (mapping->terms.holder != holder.id)
            mapping->listing = NULL;
    } else {
        /* Small allocations that were freed in turn may overlap, and then neither is touched. */
        while ((mapping = find_mapping(address, opened.size))) {
            remove_mapping(mapping);
            opened.listing = NULL;
        }
        add_mapping(opened);
        if (is_stale(&opened))
            mappings.unlisted_count = 0;
    }
    drop_lock(&mappings.busy);
    return opened.listing;
}

bool note_close(word address, word caller, word *key) {
    take_lock(&mappings.busy);
    struct mapping *mapping = find_mapping(address, 1);
    bool is_owed = pay_debt(address, caller, mapping ? mapping->terms.holder : 0, key);
    if (!is_owed && mapping && !--mapping->opens)
        remove_mapping(mapping);
    drop_lock(&mappings.busy);
    return is_owed;
}

void keep_mapping(word address) {
    take_lock(&mappings.busy);
    struct mapping *mapping = find_mapping(address, 1);
    if (mapping)
        mapping->listing = NULL;
    drop_lock(&mappings.busy);
}

void forget_mappings_of(word context) {
    take_lock(&mappings.busy);
    for (struct mapping *mapping = LIST_FIRST(&mappings.all), *next; mapping; mapping = next) {
        next = LIST_NEXT(mapping, link);
        if (!context || mapping->terms.context == context)
            remove_mapping(mapping);
    }
    drop_lock(&mappings.busy);
}

bool has_mappings(void) {
    take_lock(&mappings.busy);
    bool has_any = mappings.by_address;
    drop_lock(&mappings.busy);
    return has_any;
}

bool has_stale_mappings(void) {
    bool has_any = false;
    take_lock(&mappings.busy);
    word count = mappings.by_address ? unlisted_count() : 0;
    if (count != mappings.unlisted_count) {
        for (struct mapping *mapping = LIST_FIRST(&mappings.all); mapping && !has_any;
             mapping = LIST_NEXT(mapping, link)) {
            has_any = is_stale(mapping);
        }
        mappings.unlisted_count = has_any ? 0 : count;
    }
    drop_lock(&mappings.busy);
    return has_any;
}

bool notice_deaths(void) {
    struct {
        word owner;
        bool has_died;
    } asked[CACHED_OWNERS] = {0};
    bool is_in_grace = false;
    uint64_t time_ns = now_ns();
    take_lock(&mappings.busy);
    for (struct mapping *mapping = LIST_FIRST(&mappings.all); mapping;
         mapping = LIST_NEXT(mapping, link)) {
        word owner = mapping->listing ? LOAD(mapping->listing->owner) : 0;
        if (!owner || is_stale(mapping))
            continue;
        unsigned index = owner % CACHED_OWNERS;
        if (asked[index].owner != owner)
            asked[index].has_died = has_died(owner);
        asked[index].owner = owner;
        if (!asked[index].has_died)
            continue;
        mapping->orphaned_ns = mapping->orphaned_ns ? mapping->orphaned_ns : time_ns;
        if (time_ns - mapping->orphaned_ns >= GRACE_NS)
            unlist_handle_of_dead(mapping->listing, owner);
        else
            is_in_grace = true;
    }
    drop_lock(&mappings.busy);
    return is_in_grace;
}

static void close_mapping(struct mapping *mapping) {
    const struct debt_terms *terms = &mapping->terms;
    struct debt *debt = begin_debt(*terms);
    if (!debt)
        return;
    unsigned closes = 0;
    const struct runtime *runtime = terms->runtime;
    if (!runtime->enter_context || runtime->enter_context(mapping->context)) {
        while (closes < mapping->opens && !call_as_row(runtime->reclaim_row, runtime->close,
                                                       terms->address, mapping->size, terms->key))
            closes++;
        if (runtime->leave_context)
            runtime->leave_context();
    }
    finish_debt(debt, closes);
    if (closes)
        count_close();
    if (closes < mapping->opens)
        log_line("a stale mapping could not be closed, and is left to its holder");
    remove_mapping(mapping);
}

void close_stale_mappings(void) {
    take_lock(&mappings.busy);
    for (struct mapping *mapping = LIST_FIRST(&mappings.all), *next; mapping; mapping = next) {
        next = LIST_NEXT(mapping, link);
        if (is_stale(mapping))
            close_mapping(mapping);
    }
    drop_lock(&mappings.busy);
}
