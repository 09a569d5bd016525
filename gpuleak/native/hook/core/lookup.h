/* Where an intercepted call continues, and which address a program's look-up gets. */
#pragma once

#include "core/calls.h"

/* Where each row's direct and exported entries continue, once that is known. */
extern void *real_targets[ROW_COUNT], *next_targets[ROW_COUNT];

/* The function that an entry stands for, or NULL, and the row that describes it. */
void *find_target(unsigned entry, word caller, unsigned *row);

/* An entry that records calls to this very function. If none is left, the function itself. */
void *wrap_function(unsigned row, void *function);

bool is_direct_entry(const void *address);
bool is_in_hook(const void *address);

/* The function inside the traced library, or NULL. */
void *real_target(unsigned row);

/* What a look-up that found this address should get instead. */
void *substitute(unsigned row, void *address);
