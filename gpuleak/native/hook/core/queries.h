/* Calls a traced library's own function, which the hook looks up once. */
#pragma once

#include "core/calls.h"
#include "core/modules.h"

struct query {
    void *function;
    unsigned generation; /* of the modules, plus 1 */
};

static inline void *find_library_query(struct query *query, const struct library *library,
                                       const char *name) {
    unsigned generation = module_generation() + 1;
    if (LOAD(query->generation) != generation || !LOAD(query->function)) {
        STORE(query->function, find_symbol(library->file_prefix, name));
        STORE(query->generation, generation);
    }
    return LOAD(query->function);
}

/* Gives the library's result. */
#define QUERY_LIBRARY(library, name, ...)                                                          \
    ({                                                                                             \
        static struct query query;                                                                 \
        __typeof__(name) *function = find_library_query(&query, &(library), #name);                \
        function ? function(__VA_ARGS__) : (library).not_supported;                                \
    })
