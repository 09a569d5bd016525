/* Passes an intercepted call on, directly or through the guard that reclaiming puts around it. */
#pragma once

#include "core/calls.h"

struct pending_call {
    const struct call *call;
    void *target;
    const struct invocation *invocation;
    struct record *record;
};

/* Set while a guard calls the driver. Such a call is neither guarded nor recorded. */
extern __thread bool is_own_call;

word invoke(const struct pending_call *pending);

/* For a call that no program made. Its row takes its fields from these arguments. */
word call_as_row(unsigned row, word (*function)(word, word, word), word first, word second,
                 word third);
