/* Gives each distinct stack a number, and defines it in the journal once. */
#pragma once

#include "core/entry.h"

uint32_t intern_stack(struct frame caller);

/* The calling thread's Python frames under the one native frame at pc. */
uint32_t look_up_python_stack(word pc);

/* For a stack that a framework kept: each frame's function, file and line, innermost first. */
uint32_t define_kept_stack(const char *const *fields, unsigned frame_count);

/* Starts reading Python frames, if the code at pc is an interpreter's. */
void notice_interpreter_at(word pc);
