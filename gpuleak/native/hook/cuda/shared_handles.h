/* Virtual memory that is shared by descriptor or fabric handle. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"

record_detail note_shared_handle, note_imported_handle, note_range_descriptor;
