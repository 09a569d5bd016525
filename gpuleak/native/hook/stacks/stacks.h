/* Gives each distinct stack a number, and defines it in the journal once. */
#pragma once

#include "core/entry.h"

uint32_t intern_stack(struct frame caller);
