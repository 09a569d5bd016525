/* Closes that gpuleak made ahead of their holders, and still owes them an answer for. */
#pragma once

#include "reclaim/runtime.h"

struct debt_terms {
    word address, holder, context, key;
    word block_start, block_bytes;
    const struct runtime *runtime;
};

/* Made before the close, so that no close goes without one for want of memory. */
struct debt *begin_debt(struct debt_terms terms);
/* For how many opens. It reserves the closed addresses, so that a stray access faults. */
void finish_debt(struct debt *debt, unsigned closes);

/* Pays one, if a close of this address may mean it, and gives its handle's key. `live_holder` is
 * that of a mapping which has the address now, or 0. */
bool pay_debt(word address, word caller, word live_holder, word *key);

bool has_debts(void);
void end_debts_of(word context);
