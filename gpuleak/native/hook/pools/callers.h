/* The stack of whoever asked a pool for a block. */
#pragma once

#include "core/entry.h"

/* The frame that called the function in which this stands. */
#define CALLER                                                                                     \
    ((struct frame){(word)__builtin_return_address(0), (word)__builtin_dwarf_cfa(),                \
                    *(const word *)__builtin_frame_address(0)})
