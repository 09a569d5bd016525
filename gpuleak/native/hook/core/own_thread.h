/* The threads that the hook starts for itself. */
#pragma once

#include <stdbool.h>

/* It is detached, and gets none of the program's signals. */
bool start_own_thread(void *(*run)(void *));
