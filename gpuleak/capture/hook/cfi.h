/* Reads a module's unwind tables (.eh_frame), as far as a backtrace needs them. */
#pragma once

#include "entry.h"

enum frame_base {
    BASE_UNKNOWN,
    BASE_NONE,     /* the stack ends here, or its rule is beyond this reader */
    BASE_SP,       /* the caller's sp is sp + offset */
    BASE_FP,       /* fp + offset */
    BASE_SAVED_SP, /* stored at fp + offset, by a function that realigns the stack */
};

/* How to get from one frame to its caller. It fits a word, so that caches need no lock. */
union rule {
    struct {
        int32_t offset : 28;
        uint32_t base : 4;
        int16_t pc_offset; /* from the caller's sp */
        int16_t fp_offset; /* likewise, or 0 if fp is unchanged */
    };
    word bits;
};

union rule find_rule(word pc);
