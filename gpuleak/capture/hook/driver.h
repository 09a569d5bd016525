/* Details of CUDA calls that take a question to the driver. The questions change nothing. */
#pragma once

#include "cuda_abi.h"
#include "entry.h"
#include "journal.h"

void note_current_context(struct record *record);

void note_free_memory(const struct invocation *invocation, struct record *record);
void note_pitched_size(const struct invocation *invocation, struct record *record);
void note_exported_handle(const struct invocation *invocation, struct record *record);
void note_opened_handle(const struct invocation *invocation, struct record *record);
void note_primary_retain(const struct invocation *invocation, struct record *record);
void note_primary_release(const struct invocation *invocation, struct record *record);
void note_primary_reset(const struct invocation *invocation, struct record *record);

/* After a library was unloaded. */
void forget_driver(void);
/* In a forked child. */
void forget_devices(void);
