/* What reclaiming asks of the driver, and does with it, unseen by the program and the journal. */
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

/* An allocation or a mapping, and the block of physical memory that it lies in. */
struct pointer {
    CUcontext context;
    word start, size, block_start, block_bytes, block_id, is_exportable;
};

bool describe_pointer(word address, struct pointer *found);

/* Succeeds only for exactly these addresses, and so only if nothing is mapped there. */
bool reserve_range(word start, word size);
void free_range(word start, word size);
