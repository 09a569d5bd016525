/* The owner's side: lists each exported handle on the board for as long as its block exists.
 * A block outlives a small allocation that shares it, and the same handle can then come back. */
#pragma once

#include "reclaim/runtime.h"

void note_export(const struct runtime *runtime, word key, word address);

/* What a free of this address may end. It is looked up first: afterwards the address is anyone's.
 */
struct exported_block {
    word start, size, id;
    bool is_shared;
};
bool find_exported_block(word address, struct exported_block *found);
void note_free_in(const struct runtime *runtime, const struct exported_block *freed);

void end_exports_of(word context);

/* Until this, and after the next, nothing is listed. What is listed by then stays so. */
void start_exports(void);
void stop_exports(void);
