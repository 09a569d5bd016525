#include "unwind.h"

#include "cfi.h"
#include "modules.h"
#include "symbols.h"
#include "word_map.h"

#include <pthread.h>
#include <sys/uio.h>

struct extent {
    word low, high;
};

static struct word_map rules;
static lock learning;
static __thread struct extent own_stack;

void reset_unwinder_lock(void) { learning = 0; }

static struct extent find_own_stack(void) {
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

/* A fiber's stack has unknown bounds, so the kernel reads it and reports a bad address. */
static bool read_foreign(word address, word *value) {
    struct iovec local = {value, sizeof *value};
    struct iovec remote = {(void *)address, sizeof *value};
    return syscall(SYS_process_vm_readv, getpid(), &local, 1L, &remote, 1L, 0L) == sizeof *value;
}

__attribute__((no_sanitize("address", "thread"))) static inline bool
read_stack(const void *extent, word address, word *value) {
    struct extent readable = *(const struct extent *)extent;
    if (!readable.high)
        return read_foreign(address, value);
    if (address < readable.low || address > readable.high - sizeof(word) || address % sizeof(word))
        return false;
    *value = *(const word *)address;
    return true;
}

static union rule learn_rule(word pc, word key) {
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

unsigned unwind(struct frame frame, word *pcs, word *sps, unsigned most) {
    if (!own_stack.high)
        own_stack = find_own_stack();
    bool on_own_stack = frame.sp >= own_stack.low && frame.sp < own_stack.high;
    struct extent readable = {frame.sp, on_own_stack ? own_stack.high : 0};
    word generation = (word)module_generation() << 48;
    unsigned count = 0;
    union rule rule;
    do {
        sps[count] = frame.sp;
        pcs[count++] = frame.pc;
        rule.bits = map_get(&rules, frame.pc ^ generation);
        if (rule.base == BASE_UNKNOWN)
            rule = learn_rule(frame.pc, frame.pc ^ generation);
    } while (count < most && step_out(&frame, rule, read_stack, &readable));
    return count;
}
