/* Turns reclaiming on and off. docs/reclaim.md says what it does, and docs/internals.md how. */
#pragma once

#include <stdbool.h>

/* Guards run from now on if that folder has a board. `is_late` is for an attach. */
bool start_guarding(const char *folder, bool is_late);
/* Once every call that needs a guard passes it. */
void start_reclaiming(void);
/* Joins the board at the first need. False if this process does not reclaim. */
bool is_reclaiming(void);

/* At a detach. Returns whether closes are still owed, for which guards go on running. */
bool stop_reclaiming(void);
