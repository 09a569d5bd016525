/* Recognises a native stack without unwinding it.
 *
 * Unwinding is slow because each read waits for the one before. But it gives the same stack again
 * if the words that it depended on are unchanged, and those can all be read at once. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>

#define MOST_KEY_WORDS 160

struct key_words {
    unsigned count; /* over MOST_KEY_WORDS if they do not settle the stack */
    bool needs_first_fp;
    uint32_t offsets[MOST_KEY_WORDS]; /* from the first frame's sp */
};

void prefetch_stack(struct frame first);
/* The key that was remembered for this stack, or 0. The stack must be readable up to its top. */
word recall_stack(struct frame first, word stack_top);
void remember_stack(struct frame first, word stack_top, const struct key_words *key_words,
                    word key);
