/* Pools after an attach. Only those that tell of an earlier block's release are followed:
 * PyTorch's on the device, RMM's and JAX's. */
#pragma once

#include "core/modules.h"

/* Returns whether it changed that module, which must then stay loaded. */
bool redirect_pools_of(const struct module *importer);

/* Once the session is open. */
void begin_pools(void);

/* Once it is closed, and before the journal is. */
void end_pools(void);
