/* Newer versions of traced calls, whose arguments the hook cannot read. Bindings look up every
 * function that a driver has, so only a call of one is a gap. */
#pragma once

#include <stdbool.h>

/* An entry that reports a gap and then jumps to the function. `name` is copied. */
void *watch_unknown_version(const char *name, void *function);

/* At a call through such an entry. Returns its function. */
void *enter_unknown_version(unsigned index);

bool has_called_unknown_version(void);
