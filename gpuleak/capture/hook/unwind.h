/* A backtrace that caches each address's rule. It opens no descriptor, takes no part in C++
 * exceptions, and reads only memory that it knows to be there. */
#pragma once

#include "entry.h"

/* Fills `pcs` with return addresses, innermost first, and returns how many. */
unsigned unwind(struct frame frame, word *pcs, unsigned most);

void reset_unwinder_lock(void);
