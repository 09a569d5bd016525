#include "core/passing.h"

#include "core/lookup.h"

#include <string.h>

#define MOST_STACK_WORDS 8

__thread bool is_own_call;

word invoke(const struct pending_call *pending) {
    const struct invocation *invocation = pending->invocation;
    if (!pending->call->stack_words)
        return ((word (*)(REGISTER_TYPES))pending->target)(PASS_REGISTERS(invocation->registers));
    word w[MOST_STACK_WORDS] = {0};
    memcpy(w, (const void *)invocation->caller.sp, pending->call->stack_words * sizeof(word));
    typedef word (*wide)(REGISTER_TYPES, word, word, word, word, word, word, word, word);
    return ((wide)pending->target)(PASS_REGISTERS(invocation->registers), w[0], w[1], w[2], w[3],
                                   w[4], w[5], w[6], w[7]);
}

word call_as_row(unsigned row, word (*function)(word, word, word), word first, word second,
                 word third) {
    return ((__typeof__(function))wrap_function(row, function))(first, second, third);
}
