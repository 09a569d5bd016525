#include "stacks/stack_cache.h"

#include "core/modules.h"
#include "core/system.h"

#include <string.h>

#define SET_BITS 8
#define WAYS 2
#define STACKS_A_SHAPE 8
#define USUAL_SHAPE_BYTES 256

/* Stacks whose key words lie in the same places, such as those of two lines in one function. */
struct shape {
    unsigned generation;
    uint16_t word_count, stack_count;
    bool needs_first_fp;
    word first_pc, first_sp, stack_top;
    struct {
        word digest, key;
    } stacks[STACKS_A_SHAPE];
    uint32_t offsets[MOST_KEY_WORDS];
};

/* One that a fork leaves busy is simply never used again. */
static struct set {
    _Alignas(64) lock busy;
    unsigned shape_count;
    struct shape shapes[WAYS];
} sets[1 << SET_BITS];

static struct set *set_of(struct frame first) {
    return &sets[mix(first.pc, first.sp << 16) >> (64 - SET_BITS)];
}

void prefetch_stack(struct frame first) {
    for (size_t offset = 0; offset < USUAL_SHAPE_BYTES; offset += 64)
        __builtin_prefetch((const char *)set_of(first) + offset, 1);
}

static bool starts_at(const struct shape *shape, struct frame first, word stack_top) {
    return shape->first_pc == first.pc && shape->first_sp == first.sp &&
           shape->stack_top == stack_top && shape->generation == module_generation();
}

__attribute__((no_sanitize("address", "thread"))) static word digest_of(const struct shape *shape,
                                                                        struct frame first) {
    word digest = shape->needs_first_fp ? first.fp : 0;
    word salt = 0;
    for (unsigned index = 0; index < shape->word_count; index++) {
        salt += SALT_STEP;
        digest += mix(*(const word *)(first.sp + shape->offsets[index]), salt);
    }
    return digest;
}

static word key_in(const struct shape *shape, struct frame first) {
    word digest = digest_of(shape, first);
    for (unsigned index = 0; index < STACKS_A_SHAPE; index++)
        if (shape->stacks[index].digest == digest)
            return shape->stacks[index].key;
    return 0;
}

word recall_stack(struct frame first, word stack_top) {
    struct set *set = set_of(first);
    if (!try_lock(&set->busy))
        return 0;
    word key = 0;
    for (const struct shape *shape = set->shapes; !key && shape < set->shapes + WAYS; shape++)
        if (starts_at(shape, first, stack_top))
            key = key_in(shape, first);
    drop_lock(&set->busy);
    return key;
}

static struct shape *shape_for(struct set *set, struct frame first, word stack_top,
                               const struct key_words *key_words) {
    size_t offset_bytes = key_words->count * sizeof *key_words->offsets;
    for (struct shape *shape = set->shapes; shape < set->shapes + WAYS; shape++)
        if (starts_at(shape, first, stack_top) && shape->word_count == key_words->count &&
            shape->needs_first_fp == key_words->needs_first_fp &&
            !memcmp(shape->offsets, key_words->offsets, offset_bytes))
            return shape;
    struct shape *shape = &set->shapes[set->shape_count++ % WAYS];
    *shape = (struct shape){.generation = module_generation(),
                            .word_count = key_words->count,
                            .needs_first_fp = key_words->needs_first_fp,
                            .first_pc = first.pc,
                            .first_sp = first.sp,
                            .stack_top = stack_top};
    memcpy(shape->offsets, key_words->offsets, offset_bytes);
    return shape;
}

void remember_stack(struct frame first, word stack_top, const struct key_words *key_words,
                    word key) {
    struct set *set = set_of(first);
    if (key_words->count > MOST_KEY_WORDS || !try_lock(&set->busy))
        return;
    struct shape *shape = shape_for(set, first, stack_top, key_words);
    unsigned index = shape->stack_count++ % STACKS_A_SHAPE;
    shape->stacks[index].digest = digest_of(shape, first);
    shape->stacks[index].key = key;
    drop_lock(&set->busy);
}
