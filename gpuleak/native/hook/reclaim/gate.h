/* A close waits for all queued work, so it is made only while no thread can queue more. The calls
 * that could, and those that change mappings, pass this gate. It is never held for long. */
#pragma once

#include "core/entry.h"

#include <stdbool.h>

/* `queues` is for work that may wait for something outside this process. */
void enter_gate(bool queues);
void leave_gate(void);

/* A mark that stays the same until such work is next queued. It is 0 while a call is inside. */
word queue_mark(void);

/* Keeps new calls out, and waits until the deadline for those inside to leave. */
bool hold_gate(uint64_t deadline_ns);
void release_gate(void);
