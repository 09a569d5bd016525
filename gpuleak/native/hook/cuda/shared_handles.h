/* Virtual memory that is shared by descriptor or fabric handle, and the closing of descriptors. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"

record_detail note_shared_handle, note_imported_handle, note_range_descriptor;
record_detail note_closed_descriptor;

/* For imports that were bound to the C library's own close. */
int close_while_attached(int descriptor);
