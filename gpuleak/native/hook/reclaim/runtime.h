/* What reclaiming needs of a vendor's runtime. None of it is seen by the program or the journal. */
#pragma once

#include "core/calls.h"

/* An allocation or a mapping, and the block of physical memory that it lies in. */
struct pointer {
    void *context;
    word context_id; /* 0 if that context cannot be followed */
    word start, size, block_start, block_bytes, block_id;
    bool may_share_block, free_waits;
};

struct runtime {
    int out_of_memory;
    unsigned reclaim_row;
    bool has_waiting_frees; /* without any, a free need not describe its pointer */
    word (*exported_key)(const struct invocation *), (*opened_key)(const struct invocation *);
    bool (*describe)(word address, struct pointer *found);
    /* Succeeds only for exactly these addresses, and so only if nothing is mapped there. */
    bool (*reserve_range)(word start, word size);
    void (*free_range)(word start, word size);
    /* Closes are made between these two, if it has them. */
    bool (*enter_context)(void *context);
    void (*leave_context)(void);
    word (*close)(word address, word size, word key); /* the last two are for the record */
    /* For one that ends all at once: the id of its only context once it has, or 0. */
    word (*find_ended_context)(void);
};

extern const struct runtime runtime_cuda, runtime_hsa;
