/* The holder's side: the mappings whose open was seen, and the closing of those that are stale. */
#pragma once

#include "reclaim/board.h"
#include "reclaim/holders.h"
#include "reclaim/runtime.h"

/* Inside the gate. `listing` is from before the open, since it may be gone by now. Returns whether
 * the mapping can ever be reclaimed. */
bool note_open(const struct runtime *runtime, word address, word key, struct listing *listing,
               struct holder holder);
/* Inside the gate, and before the close. Returns whether it is an owed one, with that one's key. */
bool note_close(word address, word caller, word *key);
/* The mapping that this address lies in is never reclaimed. */
void keep_mapping(word address);
/* Of that context, or of all for 0. */
void forget_mappings_of(word context);

bool has_mappings(void);
bool has_stale_mappings(void);

/* Unlists the handles of owners that have been dead for a while. Returns whether some owner has
 * died more recently. */
bool notice_deaths(void);

/* With the gate held, and nothing queued. */
void close_stale_mappings(void);
