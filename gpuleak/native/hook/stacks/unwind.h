/* A backtrace that caches each address's rule. It opens no descriptor, takes no part in C++
 * exceptions, and reads only memory that it knows to be there. */
#pragma once

#include "core/entry.h"

#define MOST_FRAMES 128

/* Fills in each frame's return address and lowest address, innermost first. Returns how many. */
unsigned unwind(struct frame frame, word pcs[MOST_FRAMES], word sps[MOST_FRAMES]);

/* Tells the stack from this frame outwards from any other, usually without unwinding it. */
word native_stack_key(struct frame frame);
