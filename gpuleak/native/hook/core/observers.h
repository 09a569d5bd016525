/* How the pools' code hears of what the core sees, without the core knowing of it. */
#pragma once

#include "core/calls.h"

/* Gets each record once it is written. NULL until a pool is in use. */
extern void (*record_observer)(const struct call *call, const struct record *record);

/* Gets the name of each extension module that Python is about to start, with the GIL held. */
extern void (*import_observer)(const char *name, word caller);
