/* Where an intercepted call continues, and which address a program's look-up gets. */
#pragma once

#include "calls.h"

/* The function inside the traced library, or NULL. */
void *real_target(unsigned row);

/* What the caller would have been bound to without the hook, or NULL. */
void *next_target(unsigned row, word caller);

void substitute_driver_entry(const struct invocation *invocation, struct record *record);
