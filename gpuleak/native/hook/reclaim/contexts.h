/* The process's contexts, and whether a close would have anything to wait for in them.
 * They go by the driver's id, which changes at a reset while the handle stays. */
#pragma once

#include "core/entry.h"
#include "cuda_abi.h"

#include <stdbool.h>

#define MOST_CONTEXTS 64

/* Returns its id, or 0 if it cannot be followed. */
word follow_context(CUcontext context);
/* Before it is destroyed, since its handle must not be used after that. Returns its id, or 0. */
word drop_context(CUcontext context);
/* Drops those that were reset, and returns how many. */
unsigned drop_reset_contexts(word ids[MOST_CONTEXTS]);

/* The program has waited for the whole context, and `mark` was the queue's before that wait. */
void note_wait(CUcontext context, word mark, bool fails_in_capture);

void note_capture_start(word stream);
void note_capture_end(word stream);

/* At an attach, when work may be queued and a capture going on. */
void follow_contexts_late(bool keeps_contexts);

/* With the gate held. Waits until the deadline for queued work to end. */
bool are_contexts_idle(uint64_t deadline_ns);
