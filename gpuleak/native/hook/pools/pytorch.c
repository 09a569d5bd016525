#include "pools/pytorch.h"

#include "core/resets.h"
#include "pools/suspects.h"
#include "stacks/recent_stacks.h"
#include "stacks/stacks.h"

#include <errno.h>

/* The backward pass has a thread of its own, mostly without the user's Python. Its caller has just
 * made the first gradient, and waits, so its blocks get the stack of that one. */
HOT_DATA static uint32_t backward_stack;
static __thread bool is_in_backward, is_native_thread;

__attribute__((noinline)) static bool runs_only_libraries(struct python_frame frame) {
    while (python_frame_is_a_librarys(&frame))
        if (!next_python_frame(&frame))
            return true;
    return false;
}

__attribute__((noinline)) static uint32_t native_stack_of(struct frame caller) {
    int saved_errno = errno;
    uint32_t stack = intern_stack(caller);
    errno = saved_errno;
    return stack;
}

uint32_t pytorch_stack_of(struct frame caller) {
    struct python_frame frame;
    bool has_python = first_python_frame(&frame);
    uint32_t borrowed = LOAD(backward_stack);
    is_native_thread |= !has_python;
    if (!has_python || (SELDOM(is_native_thread) && borrowed && runs_only_libraries(frame)))
        return USUALLY(borrowed) ? borrowed : native_stack_of(caller);
    struct python_stack found = intern_python_frames(&frame, caller.pc, "_make_grads");
    uint32_t stack = found.number;
    bool starts_backward = found.is_in_function;
    if (USUALLY(!starts_backward && !is_in_backward))
        return stack;
    STORE(backward_stack, starts_backward ? stack : 0);
    if (starts_backward)
        count_backward_pass(stack);
    is_in_backward = starts_backward;
    return stack;
}

static void forget_backward_stack(void) { backward_stack = 0; }
RESET_FOR_NEW_JOURNAL(forget_backward_stack);
