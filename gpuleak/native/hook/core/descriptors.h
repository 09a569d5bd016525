/* Descriptors that keep device memory alive, and their closing. */
#pragma once

#include "core/calls.h"

extern const struct library library_libc;

/* From now on its close is recorded. */
void watch_descriptor(int descriptor, struct record *record);
/* The same for one that the call wrote there, which becomes the record's handle. */
void note_descriptor_at(word place, struct record *record);

/* Names the dma-buf behind a descriptor of this process, or with a pid of another, alike for all
 * its copies. It is 0 if that cannot be done. */
word dma_buf_key(int pid, int descriptor);

record_detail note_closed_descriptor;

/* For imports that were bound to the C library's own close. */
int close_while_attached(int descriptor);
