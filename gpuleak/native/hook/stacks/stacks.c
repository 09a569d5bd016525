#include "stacks/stacks.h"

#include "core/definitions.h"
#include "core/resets.h"
#include "core/word_map.h"
#include "stacks/hip_calls.h"
#include "stacks/module_identity.h"
#include "stacks/python.h"
#include "stacks/unwind.h"

#include <errno.h>

static struct word_map stack_numbers, place_numbers;
static uint32_t stack_count, place_count;
static lock interning;

/* Returns the number of the module at pc, or 0, and makes pc relative to it. */
static word intern_module(word *pc) {
    struct module module;
    if (!find_module_at(*pc - 1, &module))
        return 0;
    *pc -= module.bias;
    word key = mix((word)module.headers, module_generation()) | 1;
    word number = map_get(&place_numbers, key);
    if (!number) {
        number = ++place_count;
        define_module(number, &module);
        notice_python(&module);
        map_put(&place_numbers, key, number);
    }
    return number;
}

static word intern_python_frame(const struct python_frame *frame) {
    word key = python_frame_key(frame, 0) | 1;
    word number = map_get(&place_numbers, key);
    if (!number) {
        number = ++place_count;
        define_python_frame(number, frame);
        map_put(&place_numbers, key, number);
    }
    return number;
}

/* A Python frame is written like a native one, with a place of its own and no offset. It goes
 * just inside the interpreter's frame that runs it. */
static uint32_t define_stack(const word *pcs, const word *sps, unsigned count) {
    static struct {
        word place, offset;
    } frames[3 * MOST_FRAMES];
    unsigned total = 0;
    unsigned python_count = 0;
    struct python_frame python;
    bool has_python = first_python_frame(&python);
    word anchor = has_python ? python_frame_anchor(&python) : 0;
    for (unsigned index = 0; index <= count; index++) {
        bool is_past_native = index == count;
        while (has_python && python_count < MOST_FRAMES &&
               (is_past_native || (index + 1 < count && anchor < sps[index + 1]))) {
            frames[total].place = intern_python_frame(&python);
            frames[total++].offset = 0;
            python_count++;
            has_python = next_python_frame(&python);
            anchor = has_python ? python_frame_anchor(&python) : 0;
        }
        if (!is_past_native) {
            frames[total].offset = pcs[index];
            frames[total].place = intern_module(&frames[total].offset);
            total++;
        }
        word missing = index + 1 < count ? find_missing_hip_call(pcs[index], pcs[index + 1]) : 0;
        if (missing) {
            frames[total].offset = missing + 1; /* as a return address in it would be */
            frames[total].place = intern_module(&frames[total].offset);
            total++;
        }
    }
    begin_definitions();
    add_line("stack");
    add_number(++stack_count);
    for (unsigned index = 0; index < total; index++) {
        add_number(frames[index].place);
        add_number(frames[index].offset);
    }
    end_definitions();
    return stack_count;
}

static word add_python_frames(word key) {
    struct python_frame frame;
    bool has_frame = first_python_frame(&frame);
    for (unsigned count = 0; has_frame && count < MOST_FRAMES; count++) {
        key = python_frame_key(&frame, key);
        has_frame = next_python_frame(&frame);
    }
    return key;
}

RARE static uint32_t learn_stack(struct frame caller, word native_key, word key) {
    take_lock(&interning);
    uint32_t number = map_get(&stack_numbers, key);
    if (!number) {
        word pcs[MOST_FRAMES];
        word sps[MOST_FRAMES];
        unsigned count = unwind(caller, pcs, sps);
        /* Modules first: one of them may be an interpreter that is not known yet. */
        for (unsigned index = 0; index < count; index++)
            intern_module(&(word){pcs[index]});
        number = define_stack(pcs, sps, count);
        key = add_python_frames(native_key) | 1;
        map_put(&stack_numbers, key, number);
    }
    drop_lock(&interning);
    return number;
}

uint32_t intern_stack(struct frame caller) {
    word native_key = native_stack_key(caller);
    word key = add_python_frames(native_key) | 1;
    uint32_t number = map_get(&stack_numbers, key);
    return number ? number : learn_stack(caller, native_key, key);
}

RARE static uint32_t learn_python_stack(word pc, word key) {
    int saved_errno = errno;
    take_lock(&interning);
    uint32_t number = define_stack(&pc, NULL, 1);
    map_put(&stack_numbers, key, number);
    drop_lock(&interning);
    errno = saved_errno;
    return number;
}

__attribute__((noinline, flatten)) uint32_t look_up_python_stack(word pc) {
    word key = add_python_frames(pc) | 1;
    uint32_t number = map_get(&stack_numbers, key);
    return number ? number : learn_python_stack(pc, key);
}

uint32_t define_kept_stack(const char *const *fields, unsigned frame_count) {
    take_lock(&interning);
    begin_definitions();
    for (unsigned index = 0; index < 3 * frame_count; index++) {
        if (index % 3 == 0) {
            add_line("python");
            add_number(++place_count);
        }
        add_text(fields[index]);
    }
    uint32_t number = ++stack_count;
    add_line("stack");
    add_number(number);
    for (uint32_t place = place_count - frame_count + 1; place <= place_count; place++) {
        add_number(place);
        add_number(0);
    }
    end_definitions();
    drop_lock(&interning);
    return number;
}

void notice_interpreter_at(word pc) {
    struct module module;
    take_lock(&interning);
    if (find_module_at(pc, &module))
        notice_python(&module);
    drop_lock(&interning);
}

static void forget_stacks(void) {
    map_clear(&stack_numbers);
    map_clear(&place_numbers);
    stack_count = place_count = 0;
    interning = 0;
}
RESET_FOR_NEW_JOURNAL(forget_stacks);
