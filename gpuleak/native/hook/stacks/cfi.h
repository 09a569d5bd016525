/* Reads a module's unwind tables (.eh_frame), as far as a backtrace needs them. */
#pragma once

#include "core/modules.h"

enum frame_base {
    BASE_UNKNOWN,
    BASE_NONE,      /* there is no rule, or it is beyond this reader */
    BASE_OUTERMOST, /* the function has no caller */
    BASE_SP,        /* the caller's sp is sp + offset */
    BASE_FP,        /* fp + offset */
    BASE_SAVED_SP,  /* stored at fp + offset, by a function that realigns the stack */
};

/* How to get from one frame to its caller. It fits a word, so that caches need no lock. */
union rule {
    struct {
        int32_t offset : 28;
        uint32_t base : 4;
        int16_t pc_slot; /* in words from the caller's sp */
        int16_t fp_slot; /* likewise, or 0 if fp is unchanged */
    };
    word bits;
};

static inline word slot_address(word sp, int slot) { return sp + (slot * (int64_t)sizeof(word)); }

union rule find_rule_in(const struct module *module, word pc);
/* Of the function that this address is in, or 0. */
word find_function_start(const struct module *module, word pc);

typedef bool word_reader(const void *memory, word address, word *value);

/* Moves a frame to its caller's. Returns false at the end of what can be known. */
__attribute__((always_inline)) static inline bool step_out(struct frame *frame, union rule rule,
                                                           word_reader *read, const void *memory) {
    word sp = (rule.base == BASE_SP ? frame->sp : frame->fp) + rule.offset;
    word fp_address = rule.fp_slot ? slot_address(sp, rule.fp_slot) : 0;
    if (rule.base == BASE_SAVED_SP) {
        if (!read(memory, sp, &sp))
            return false;
        fp_address = frame->fp;
    }
    if (rule.base < BASE_SP || sp <= frame->sp ||
        !read(memory, slot_address(sp, rule.pc_slot), &frame->pc) ||
        (fp_address && !read(memory, fp_address, &frame->fp)))
        return false;
    frame->sp = sp;
    frame->pc = CODE_ADDRESS(frame->pc);
    return frame->pc != 0;
}
