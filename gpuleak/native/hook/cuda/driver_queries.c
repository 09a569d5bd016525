#include "cuda/driver_queries.h"

#include "core/calls.h"
#include "core/modules.h"
#include "core/system.h"

HOT_DATA static void *questions[QUESTION_COUNT];

void *find_question(unsigned index, const char *name) {
    void *function = LOAD(questions[index]);
    if (!function) {
        function = find_symbol(library_cuda.file_prefix, name);
        STORE(questions[index], function);
    }
    return function;
}

void forget_questions(void) {
    for (unsigned index = 0; index < QUESTION_COUNT; index++)
        STORE(questions[index], NULL);
}
