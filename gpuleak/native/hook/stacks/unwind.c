#include "stacks/unwind.h"

#include "core/modules.h"
#include "core/resets.h"
#include "core/symbols.h"
#include "core/word_map.h"
#include "stacks/cfi.h"
#include "stacks/stack_cache.h"

#include <pthread.h>

/* Linux maps nothing else this near to the top of the first thread's stack. */
#define NEAR_TOP_BYTES ((word)512 << 10)

extern void *first_stack_top __asm__("__libc_stack_end");

struct extent {
    word low, high;
};

static struct word_map rules;
static lock learning;
static __thread struct extent own_stack;

static void reset_unwinder_lock(void) { learning = 0; }
RESET_AFTER_FORK(reset_unwinder_lock);

RARE static struct extent find_own_stack(void) {
    int (*get_attributes)(pthread_t, pthread_attr_t *) = libc_symbol("pthread_getattr_np");
    int (*get_stack)(pthread_attr_t *, void **, size_t *) = libc_symbol("pthread_attr_getstack");
    struct extent extent = {1, 1};
    pthread_attr_t attributes;
    if (get_attributes && get_stack && !get_attributes(pthread_self(), &attributes)) {
        void *low;
        size_t size;
        if (!get_stack(&attributes, &low, &size))
            extent = (struct extent){(word)low, (word)low + size};
        pthread_attr_destroy(&attributes);
    }
    return extent;
}

__attribute__((no_sanitize("address", "thread"))) static inline bool
read_stack(const void *extent, word address, word *value) {
    struct extent readable = *(const struct extent *)extent;
    /* A fiber's stack has unknown bounds. */
    if (!readable.high)
        return read_safely(address, value, sizeof *value);
    if (address < readable.low || address > readable.high - sizeof(word) || address % sizeof(word))
        return false;
    *value = *(const word *)address;
    return true;
}

RARE static union rule learn_rule(word pc, word key) {
    /* A return address can lie just past the end of its function. */
    struct module module;
    union rule rule = {{.base = BASE_NONE}};
    if (find_module_at(pc - 1, &module))
        rule = find_rule_in(&module, pc - 1);
    take_lock(&learning);
    map_put(&rules, key, rule.bits);
    drop_lock(&learning);
    return rule;
}

static struct extent readable_from(struct frame frame) {
    /* For that thread, finding the bounds would mean reading the whole list of mappings. */
    word top = ((word)first_stack_top | 4095) + 1;
    if (top - frame.sp - 1 < NEAR_TOP_BYTES)
        return (struct extent){frame.sp, top};
    if (!own_stack.high)
        own_stack = find_own_stack();
    bool on_own_stack = frame.sp >= own_stack.low && frame.sp < own_stack.high;
    return (struct extent){frame.sp, on_own_stack ? own_stack.high : 0};
}

static inline union rule rule_at(word pc, word generation) {
    word key = pc ^ (generation << 48);
    union rule rule = {.bits = map_get(&rules, key)};
    return rule.base == BASE_UNKNOWN ? learn_rule(pc, key) : rule;
}

unsigned unwind(struct frame frame, word pcs[MOST_FRAMES], word sps[MOST_FRAMES]) {
    struct extent readable = readable_from(frame);
    unsigned count = 0;
    do {
        sps[count] = frame.sp;
        pcs[count++] = frame.pc;
    } while (count < MOST_FRAMES &&
             step_out(&frame, rule_at(frame.pc, module_generation()), read_stack, &readable));
    return count;
}

static inline void add_key_word(struct key_words *key_words, struct extent readable, word address) {
    word value;
    if (key_words->count < MOST_KEY_WORDS && readable.high &&
        address - readable.low <= UINT32_MAX && read_stack(&readable, address, &value))
        key_words->offsets[key_words->count++] = address - readable.low;
    else
        key_words->count = MOST_KEY_WORDS + 1;
}

__attribute__((noinline)) static word unwind_to_key(struct frame frame, struct extent readable) {
    const struct frame first = frame;
    word generation = module_generation();
    word key = generation;
    struct key_words key_words;
    key_words.count = key_words.needs_first_fp = 0;
    /* Most functions save the frame pointer's register only to keep other things in it. */
    word fp_saved_at = 0;
    bool is_fp_known = false;
    for (unsigned count = 1;; count++) {
        key = mix(key, frame.pc);
        union rule rule = rule_at(frame.pc, generation);
        if (rule.base < BASE_SP || count == MOST_FRAMES)
            break;
        if (rule.base == BASE_FP && !is_fp_known && fp_saved_at)
            add_key_word(&key_words, readable, fp_saved_at);
        key_words.needs_first_fp |= rule.base == BASE_FP && !fp_saved_at;
        is_fp_known = !rule.fp_slot && (is_fp_known || rule.base == BASE_FP);
        bool has_caller = step_out(&frame, rule, read_stack, &readable);
        if (!has_caller || rule.base == BASE_SAVED_SP)
            key_words.count = MOST_KEY_WORDS + 1;
        if (!has_caller)
            break;
        add_key_word(&key_words, readable, slot_address(frame.sp, rule.pc_slot));
        fp_saved_at = rule.fp_slot ? slot_address(frame.sp, rule.fp_slot) : fp_saved_at;
    }
    remember_stack(first, readable.high, &key_words, key | 1);
    return key | 1;
}

word native_stack_key(struct frame frame) {
    struct extent readable = readable_from(frame);
    word key = readable.high ? recall_stack(frame, readable.high) : 0;
    return key ? key : unwind_to_key(frame, readable);
}
