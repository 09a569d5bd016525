/* PyTorch takes cuBLAS's workspaces from its pool, in whichever line first multiplies matrices.
 * They are no part of what that line leaks. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>

/* Looks only at the first large blocks of a stack or a thread, so a line that makes workspaces
 * without end is still named. */
bool is_first_workspace(struct frame caller, uint32_t stack, word size);
