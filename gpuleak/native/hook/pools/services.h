/* What the Python inside the program may ask of the hook. inside/hook.py describes each. */
#pragma once

#include "pools/python_api.h"

/* A dictionary of functions, or NULL. */
object *make_services(void);

/* Before each task that uses them. */
void begin_task(void);
