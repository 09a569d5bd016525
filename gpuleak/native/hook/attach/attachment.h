/* Recording in a process that was already running. It can begin and end many times. */
#pragma once

#include <stdbool.h>

/* Set for good by the first attach. From then on, recording needs the two calls below. */
extern bool was_attached;

bool enter_attachment(void);
void leave_attachment(void);

/* In a forked child, which gets neither the thread nor the journal. */
void forget_attachment(void);
