/* Which module makes a call, and whether its mappings may be closed. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>

struct holder {
    word id; /* from the file's name, and never 0 */
    bool is_allowed;
};

/* The innermost module that does not merely pass CUDA's calls on. `patterns` may be NULL. */
struct holder find_holder(struct frame caller, const char *patterns);
