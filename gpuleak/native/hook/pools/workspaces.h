/* PyTorch takes cuBLAS's workspaces from its pool, in whichever line first multiplies matrices.
 * They are no part of what that line leaks. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>

/* Looks only at a stack's first large blocks, so a line that makes workspaces without end is still
 * named. */
bool is_first_workspace(struct frame caller, uint32_t stack, word size);
