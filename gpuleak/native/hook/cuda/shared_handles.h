/* Virtual memory that is shared by descriptor or fabric handle, and the closing of descriptors.
 * The key that matches an import to its export goes in a record's context. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"

record_detail note_shared_handle, note_imported_handle, note_range_descriptor;
record_detail note_closed_descriptor;

/* In a forked child. */
void forget_descriptors(void);

/* For imports that were bound to the C library's own close. */
int close_while_attached(int descriptor);
