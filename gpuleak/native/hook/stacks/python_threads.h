/* Finds the calling thread's Python state, without the GIL. */
#pragma once

#include "core/modules.h"

/* Returns whether this interpreter has the functions for that. */
bool find_python_threads(const struct module *module);

/* NULL if the thread has none, or Python is not running. */
const char *python_thread_state(void);

/* Between these two the interpreter is sure to run, which allows a quicker way. */
void note_python_running(void);
void note_python_exiting(void);
