/* A backtrace that caches each address's rule. It opens no descriptor, takes no part in C++
 * exceptions, and reads only memory that it knows to be there. */
#pragma once

#include "entry.h"

/* Fills in each frame's return address and lowest address, innermost first. Returns how many. */
unsigned unwind(struct frame frame, word *pcs, word *sps, unsigned most);

void reset_unwinder_lock(void);
