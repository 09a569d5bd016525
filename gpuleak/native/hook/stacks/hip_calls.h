/* HIP's public functions jump on through a table, into code that has no names, and so leave no
 * frame. The caller's own instruction still says which one it called. */
#pragma once

#include "core/entry.h"

/* For two return addresses in a row: the start of HIP's function that is missing between them, or
 * 0. A call through a pointer is not followed. */
word find_missing_hip_call(word inner_pc, word outer_pc);
