/* What reclaiming asks of the CUDA driver, and does with it, unseen by the program and the journal.
 */
#pragma once

#include "core/passing.h"
#include "cuda/driver_queries.h"

/* Gives the driver's result. A capture on another thread is not spoiled by the call's mode. */
#define OWN_CALL(name, ...)                                                                        \
    ({                                                                                             \
        int mode_before = begin_own_call();                                                        \
        CUresult own_result = DRIVER_RESULT(name, __VA_ARGS__);                                    \
        end_own_call(mode_before);                                                                 \
        own_result;                                                                                \
    })

int begin_own_call(void);
void end_own_call(int mode_before);
