/* Borrows one of the target's threads for a moment, with ptrace. The others keep running. */
#pragma once

#include "loader.h"
#include "target.h"

#define NO_SAFE_THREAD (-1)

/* Sends a thread to `loader` with the request. Returns 0, NO_SAFE_THREAD or an errno value. */
int run_loader(struct target *target, word loader, const struct request *request);
