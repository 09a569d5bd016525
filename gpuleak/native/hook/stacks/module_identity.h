/* Says which file a module came from, so that a rebuilt one is never used to name its frames. */
#pragma once

#include "core/modules.h"

/* One thread at a time, and only for a module with a frame on this thread's stack: that proves
 * it is fully loaded. */
void define_module(word number, const struct module *module);
