#include "stacks/recent_stacks.h"

#include "core/resets.h"
#include "core/system.h"
#include "stacks/stacks.h"
#include "stacks/unwind.h"

#define ENTRY_COUNT 4096
#define IN_FUNCTION ((uint32_t)1 << 31)
#define CODE_BITS 15

/* Each key has two neighbours to choose from. */
static struct entry {
    _Alignas(16) word stack; /* half a key, IN_FUNCTION, and a number */
    uint32_t next;           /* the entry that was used after this one */
} entries[ENTRY_COUNT];

HOT_DATA static struct {
    word epoch; /* part of each key, so raising it empties the entries */
    uint32_t latest;
} recent;

/* A bit for each code object that an entry rests on, and by chance for a few others. */
static word used_code[(1 << CODE_BITS) / 64];
static python_deallocator *free_code;

static void forget_entries(void) { __atomic_add_fetch(&recent.epoch, SALT_STEP, __ATOMIC_SEQ_CST); }
RESET_FOR_NEW_JOURNAL(forget_entries);

static word bit_number(const void *code) { return mix((word)code, 0) >> (64 - CODE_BITS); }

/* Other code may get its address. */
static void on_freed_code(void *code) {
    word bit = bit_number(code);
    if (LOAD(used_code[bit / 64]) >> bit % 64 & 1) {
        for (size_t index = 0; index < COUNT_OF(used_code); index++)
            STORE(used_code[index], 0);
        forget_entries();
    }
    LOAD(free_code)(code);
}

/* False if another tool has since taken that place, and may not pass its calls on. */
static bool hears_of_freed_code(void) {
    static lock has_begun;
    python_deallocator **place = python_code_deallocator();
    if (!LOAD(has_begun) && try_lock(&has_begun)) {
        STORE(free_code, LOAD(*place));
        STORE(*place, on_freed_code);
    }
    return LOAD(*place) == on_freed_code;
}

static void mark_code(struct python_frame frame) {
    unsigned left = MOST_FRAMES;
    do {
        word bit = bit_number(python_code_of(&frame));
        __atomic_or_fetch(&used_code[bit / 64], (word)1 << bit % 64, __ATOMIC_SEQ_CST);
    } while (--left && next_python_frame(&frame));
}

static bool matches(word stack, word key) { return stack >> 32 == key >> 32; }

__attribute__((noinline)) static word find_stack(const struct python_frame *first, word pc,
                                                 const char *function, word key) {
    struct entry *entry = &entries[key % ENTRY_COUNT];
    struct entry *neighbour = &entries[(key ^ 1) % ENTRY_COUNT];
    word stack = LOAD(neighbour->stack);
    if (matches(stack, key))
        return stack;
    stack = key >> 32 << 32 | look_up_python_stack(pc);
    if (function && python_frame_is_named(first, function))
        stack |= IN_FUNCTION;
    if (!hears_of_freed_code()) {
        forget_entries();
        return stack;
    }
    mark_code(*first);
    if (LOAD(entry->stack))
        STORE(neighbour->stack, LOAD(entry->stack));
    STORE(entry->stack, stack);
    return stack;
}

/* A loop's stacks come in the same order, so the next one's entry can be on its way. */
static void prefetch_next(uint32_t index) {
    STORE(entries[LOAD(recent.latest)].next, index);
    STORE(recent.latest, index);
    __builtin_prefetch(&entries[LOAD(entries[index].next)], 1);
}

struct python_stack intern_python_frames(const struct python_frame *first, word pc,
                                         const char *function) {
    /* An empty entry must match no key. */
    word key = python_address_key(first, MOST_FRAMES, pc + LOAD(recent.epoch)) | (word)1 << 63;
    word stack = LOAD(entries[key % ENTRY_COUNT].stack);
    if (SELDOM(!matches(stack, key)))
        stack = find_stack(first, pc, function, key);
    prefetch_next(key % ENTRY_COUNT);
    return (struct python_stack){(uint32_t)stack & ~IN_FUNCTION, stack & IN_FUNCTION};
}

uint32_t intern_python_stack(word pc) {
    struct python_frame first;
    return first_python_frame(&first) ? intern_python_frames(&first, pc, NULL).number : 0;
}
