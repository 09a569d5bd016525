/* Knows a Python stack again by the addresses in its frames. A pool's blocks come too fast for
 * reading their functions' names, which lie on cold pages. */
#pragma once

#include "stacks/python.h"

/* The calling thread's Python frames under the one native frame at pc, or 0 if it has none. */
uint32_t intern_python_stack(word pc);

struct python_stack {
    uint32_t number;
    bool is_in_function;
};

/* The same, for a caller that has the first frame. Also says whether that one runs `function`,
 * which must be the same whenever pc is. */
struct python_stack intern_python_frames(const struct python_frame *first, word pc,
                                         const char *function);
