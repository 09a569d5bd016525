/* Reads the calling thread's Python frames. That needs no GIL: a thread's own frames cannot change
 * while it is in a C call, and they keep their code objects alive. */
#pragma once

#include "core/modules.h"

struct python_frame {
    const char *frame;
    const char *c_frame; /* before 3.12: the record that the running interpreter call keeps */
};

/* Starts reading frames if this module is a CPython of a known version. One thread at a time. */
void notice_python(const struct module *module);

bool first_python_frame(struct python_frame *frame);
bool next_python_frame(struct python_frame *frame);

/* Mixes in what tells this frame's line from any other. */
word python_frame_key(const struct python_frame *frame, word key);

/* The same for up to `most` frames from this one, without reading their code objects. It holds
 * only while those live. */
word python_address_key(const struct python_frame *first, unsigned most, word key);
const void *python_code_of(const struct python_frame *frame);

/* Where the type of code objects keeps the function that frees one. */
typedef void python_deallocator(void *object);
python_deallocator **python_code_deallocator(void);

/* An address inside the native frame of the interpreter call that runs this frame. */
word python_frame_anchor(const struct python_frame *frame);

void define_python_frame(word number, const struct python_frame *frame);

bool python_frame_is_named(const struct python_frame *frame, const char *function);
/* Whether its code is installed or generated, and so not the user's own. */
bool python_frame_is_a_librarys(const struct python_frame *frame);

/* Whether this process has an interpreter whose frames can be read. */
bool knows_python(void);

/* Before 3.12, which has a function for it: a variable of a frame object, or NULL. Needs the GIL.
 */
void *python_variable_at(const void *frame_object, size_t index);
