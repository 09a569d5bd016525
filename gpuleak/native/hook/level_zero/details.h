/* Details of Level Zero calls that their arguments alone do not give. */
#pragma once

#include "core/calls.h"

/* What later stages must know of Level Zero. The journal passes it on to them. */
extern const struct library library_ze;

/* Libraries make and destroy a context just to look for a GPU, which must not start a journal. */
extern bool has_used_level_zero;

record_detail wrap_ze_extension, note_ze_device, note_ze_allocation, note_ze_shared_allocation;
record_detail note_ze_export, note_ze_export_with_properties, note_zex_export, note_ze_described;
record_detail note_ze_open, note_zex_open, note_ze_physical, note_ze_physical_export;
