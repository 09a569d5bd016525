/* Searches a module's own data for pointers. */
#pragma once

#include "core/modules.h"

typedef void pointer_visitor(void **place, void *value);

/* Visits each word from `lowest` to `highest` that the hook may change. */
void visit_static_pointers(const struct module *module, word lowest, word highest,
                           pointer_visitor *visit);
