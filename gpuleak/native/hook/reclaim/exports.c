#include "reclaim/exports.h"

#include "core/log.h"
#include "core/resets.h"
#include "core/system.h"
#include "reclaim/board.h"
#include "reclaim/trees.h"

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

/* A lasting block could otherwise fill the board with its ever different small allocations. */
#define MOST_HANDLES_A_BLOCK 1024

struct handle {
    struct handle *next;
    struct listing *listing;
    word key;
};

struct block {
    struct exported_block place;
    word context;
    struct handle *handles;
    unsigned handle_count;
    LIST_ENTRY(block) link;
};

static struct {
    lock busy;
    bool is_on;
    void *by_address;
    LIST_HEAD(, block) all;
} blocks;

static void forget_blocks(void) { memset(&blocks, 0, sizeof blocks); }
RESET_AFTER_FORK(forget_blocks);

static int order(const void *left, const void *right) {
    const struct exported_block *one = left;
    const struct exported_block *other = right;
    return compare_ranges(one->start, one->size, other->start, other->size);
}

static void remove_block(struct block *block, void (*update)(struct listing *, word)) {
    for (struct handle *handle = block->handles, *next; handle; handle = next) {
        next = handle->next;
        update(handle->listing, handle->key);
        free(handle);
    }
    tdelete(block, &blocks.by_address, order);
    LIST_REMOVE(block, link);
    free(block);
}

static struct block *block_for(struct exported_block place, word context) {
    struct block *block = find_in(&blocks.by_address, &place, order);
    /* Another block has its addresses, so it is gone, by a call that did not show that. */
    while (block && block->place.id != place.id) {
        remove_block(block, unlist_own_handle);
        block = find_in(&blocks.by_address, &place, order);
    }
    /* A runtime without ids may name ranges that overlap in part. The later one is not listed. */
    if (block)
        return block->place.start <= place.start &&
                       place.start + place.size <= block->place.start + block->place.size
                   ? block
                   : NULL;
    block = malloc(sizeof *block);
    if (block)
        *block = (struct block){.place = place, .context = context};
    if (!block || !add_to(&blocks.by_address, block, order)) {
        free(block);
        return NULL;
    }
    LIST_INSERT_HEAD(&blocks.all, block, link);
    return block;
}

static bool add_handle(struct block *block, word key) {
    struct handle *handle =
        block && block->handle_count < MOST_HANDLES_A_BLOCK ? malloc(sizeof *handle) : NULL;
    struct listing *listing = handle ? list_handle(key) : NULL;
    if (!listing) {
        free(handle);
        return false;
    }
    *handle = (struct handle){block->handles, listing, key};
    block->handles = handle;
    block->handle_count++;
    return true;
}

void note_export(const struct runtime *runtime, word key, word address) {
    struct pointer pointer;
    if (find_listing(key) || !runtime->describe(address, &pointer))
        return;
    word context = pointer.context_id;
    struct exported_block place = {pointer.block_start, pointer.block_bytes, pointer.block_id,
                                   .is_shared = pointer.may_share_block};
    take_lock(&blocks.busy);
    if (blocks.is_on && context && !find_listing(key) &&
        !add_handle(block_for(place, context), key))
        log_line("a handle finds no room on the board, and will not be reclaimed");
    drop_lock(&blocks.busy);
}

bool find_exported_block(word address, struct exported_block *found) {
    take_lock(&blocks.busy);
    const struct block *block =
        find_in(&blocks.by_address, &(struct exported_block){.start = address, .size = 1}, order);
    if (block)
        *found = block->place;
    drop_lock(&blocks.busy);
    return block;
}

void note_free_in(const struct runtime *runtime, const struct exported_block *freed) {
    if (freed->is_shared) {
        if (!runtime->reserve_range(freed->start, freed->size))
            return;
        runtime->free_range(freed->start, freed->size);
    }
    take_lock(&blocks.busy);
    struct block *block = find_in(&blocks.by_address, freed, order);
    if (block && block->place.id == freed->id)
        remove_block(block, unlist_own_handle);
    drop_lock(&blocks.busy);
}

/* Of that context, or of all for 0. */
static void remove_blocks(word context, void (*update)(struct listing *, word)) {
    for (struct block *block = LIST_FIRST(&blocks.all), *next; block; block = next) {
        next = LIST_NEXT(block, link);
        if (!context || block->context == context)
            remove_block(block, update);
    }
}

void end_exports_of(word context) {
    take_lock(&blocks.busy);
    remove_blocks(context, unlist_own_handle);
    drop_lock(&blocks.busy);
}

void start_exports(void) {
    take_lock(&blocks.busy);
    blocks.is_on = true;
    drop_lock(&blocks.busy);
}

void stop_exports(void) {
    take_lock(&blocks.busy);
    blocks.is_on = false;
    remove_blocks(0, list_for_good);
    drop_lock(&blocks.busy);
}
