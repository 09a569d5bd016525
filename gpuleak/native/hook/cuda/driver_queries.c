#include "cuda/driver_queries.h"

#include "core/calls.h"
#include "core/modules.h"
#include "core/system.h"

HOT_DATA static void *queries[QUESTION_COUNT];

void *find_query(unsigned index, const char *name) {
    void *function = LOAD(queries[index]);
    if (!function) {
        function = find_symbol(library_cuda.file_prefix, name);
        STORE(queries[index], function);
    }
    return function;
}

void forget_queries(void) {
    for (unsigned index = 0; index < QUESTION_COUNT; index++)
        STORE(queries[index], NULL);
}
