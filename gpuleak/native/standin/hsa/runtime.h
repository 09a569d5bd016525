/* The stand-in for AMD's HSA runtime: enough of it for HIP, UCX and libfabric. No kernel runs. */
#pragma once

#include "../buffers.h"
#include "hsa_abi.h"

/* An agent's handle counts from the CPU's. A pool's is its agent's, with its number below. */
#define CPU_AGENT 0x100
#define DEVICE_OF(agent) ((int)((agent) - CPU_AGENT) - 1)
#define AGENT_OF(device) ((hsa_agent_t)(CPU_AGENT + 1 + (device)))
#define POOL_OF(agent, number) ((agent) << 4 | (number))
#define DEVICE_OF_POOL(pool) DEVICE_OF((pool) >> 4)

extern unsigned start_count;

#define ENTER()                                                                                    \
    LOCK_RUNTIME();                                                                                \
    REQUIRE(start_count, HSA_STATUS_ERROR_NOT_INITIALIZED)

static inline bool is_agent(hsa_agent_t agent) { return agent - CPU_AGENT <= DEVICE_COUNT; }
