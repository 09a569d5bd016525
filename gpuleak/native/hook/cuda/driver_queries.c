#include "cuda/driver_queries.h"

#include "core/modules.h"
#include "core/resets.h"
#include "core/system.h"

HOT_DATA static void *queries[QUESTION_COUNT];

void *find_query(unsigned index, const char *name) {
    void *function = LOAD(queries[index]);
    if (!function) {
        function = find_symbol(DRIVER_FILE_PREFIX, name);
        STORE(queries[index], function);
    }
    return function;
}

static void forget_queries(void) {
    for (unsigned index = 0; index < QUESTION_COUNT; index++)
        STORE(queries[index], NULL);
}
RESET_AFTER_UNLOAD(forget_queries);
