#include "stacks.h"

#include "definitions.h"
#include "module_identity.h"
#include "unwind.h"
#include "word_map.h"

#define MOST_FRAMES 128

static struct word_map stack_numbers, module_numbers;
static uint32_t stack_count, module_count;
static lock interning;

/* Returns the number of the module at pc, or 0, and makes pc relative to it. */
static word intern_module(word *pc) {
    struct module module;
    if (!find_module_at(*pc - 1, &module))
        return 0;
    *pc -= module.bias;
    word key = mix((word)module.headers, module_generation()) | 1;
    word number = map_get(&module_numbers, key);
    if (!number) {
        number = ++module_count;
        define_module(number, &module);
        map_put(&module_numbers, key, number);
    }
    return number;
}

static uint32_t define_stack(word *pcs, unsigned count) {
    static word modules[MOST_FRAMES];
    for (unsigned index = 0; index < count; index++)
        modules[index] = intern_module(&pcs[index]);
    begin_definitions();
    add_line("stack");
    add_number(++stack_count);
    for (unsigned index = 0; index < count; index++) {
        add_number(modules[index]);
        add_number(pcs[index]);
    }
    end_definitions();
    return stack_count;
}

uint32_t intern_stack(struct frame caller) {
    word pcs[MOST_FRAMES];
    unsigned count = unwind(caller, pcs, MOST_FRAMES);
    word key = module_generation();
    for (unsigned index = 0; index < count; index++)
        key = mix(key, pcs[index]);
    key |= 1;
    uint32_t number = map_get(&stack_numbers, key);
    if (number)
        return number;
    take_lock(&interning);
    number = map_get(&stack_numbers, key);
    if (!number) {
        number = define_stack(pcs, count);
        map_put(&stack_numbers, key, number);
    }
    drop_lock(&interning);
    return number;
}

void forget_stacks(void) {
    map_clear(&stack_numbers);
    map_clear(&module_numbers);
    stack_count = module_count = 0;
    interning = 0;
}
