/* Where CPython keeps what the hook reads. One build serves every release, so the numbers are
 * written out. tests/native/test_python_frames.py holds each row against its release's headers. */
#pragma once

#include <stdint.h>

struct python_layout {
    const char *version;
    /* In the thread's state; frame_in_c_frame is used when top_frame is 0. */
    uint8_t top_frame, c_frame, frame_in_c_frame, previous_c_frame;
    /* In a frame. `is_entry` is a flag in 3.11, and from 3.12 `owner` marks frames of C's. */
    uint8_t previous, code, instruction, is_entry, owner;
    /* In a code object. Without `bytecode`, `instruction` is an index and not a pointer. */
    uint8_t file, name, first_line, bytecode;
    /* Where a string's letters start. */
    uint8_t ascii_text, other_text;
};

/* clang-format off */
static const struct python_layout python_layouts[] = {
    {"3.10.", 24, 48, 0,  8,   24, 32, 96,  0,  0,   104, 112, 40,   0,   48, 72},
    {"3.11.",  0, 56, 8, 16,   48, 32, 56, 68,  0,   112, 120, 72, 184,   48, 72},
    {"3.12.",  0, 56, 0,  0,    8,  0, 56,  0, 70,   112, 120, 68, 192,   40, 56},
    {"3.13.", 72,  0, 0,  0,    8,  0, 56,  0, 70,   112, 120, 68, 200,   40, 56},
    {"3.14.", 72,  0, 0,  0,    8,  0, 56,  0, 74,   112, 120, 68, 208,   40, 56},
};
/* clang-format on */

/* The start of CPython's _gil_runtime_state. */
struct python_gil {
    uint64_t interval_us;
    void *holder;
    int is_locked;
    uint64_t switch_count;
};

#define PYTHON_FIRST_C_OWNER 3
#define PYTHON_TYPE_OFFSET 8
#define PYTHON_LENGTH_OFFSET 16
#define PYTHON_STATE_OFFSET 32
#define PYTHON_IS_COMPACT 32
#define PYTHON_IS_ASCII 64
#define PYTHON_TYPE_NAME_OFFSET 24
#define PYTHON_DEALLOCATOR_OFFSET 48
#define PYTHON_3_10_VARIABLES_OFFSET 352
#define PYTHON_3_11_FRAME_OFFSET 24
#define PYTHON_3_11_VARIABLES_OFFSET 72
