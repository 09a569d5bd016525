/* Keeps a detach from closing the journal under a thread that is writing to it. */
#pragma once

#include "core/system.h"

/* Set for good by the first attach. */
extern bool was_attached;

/* Only once that is set. If the first returns true, the journal stays until the second. */
bool enter_session(void);
void leave_session(void);

void open_session(void);
/* Returns when every thread has left. */
void close_session(void);
