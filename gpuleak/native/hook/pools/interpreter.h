/* Runs the Python of gpuleak/inside/ in the program's own interpreter. */
#pragma once

#include <stdbool.h>

/* With the GIL. `at_exit` is called without it, as the interpreter begins to shut down. */
void open_interpreter(void (*at_exit)(void));

/* The same from the hook's own thread, which waits for the GIL. */
void open_running_interpreter(void (*at_exit)(void));

/* From the hook's own thread. Returns whether the task could run, and raised nothing. */
bool run_inside(const char *task);
