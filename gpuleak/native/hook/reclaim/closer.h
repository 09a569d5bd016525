/* When stale mappings are closed: in the program's own calls, or else by a thread. */
#pragma once

#include <stdint.h>

/* Closes them if nothing is queued. Launches are held off for at most this long to see to that. */
void try_reclaiming(uint64_t patience_ns);

/* With the first mapping that can be reclaimed. */
void start_closer(void);
void allow_closing(void);
/* Returns when no close is being made, and none follows. */
void stop_closing(void);
