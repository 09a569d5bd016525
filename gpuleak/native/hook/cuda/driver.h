/* Details of CUDA calls that take a query to the driver. The queries change nothing. */
#pragma once

#include "core/entry.h"
#include "core/journal.h"
#include "cuda_abi.h"

void note_current_context(struct record *record);

bool note_device(CUdevice device, struct record *record);
void note_place(CUmemLocation location, struct record *record);

/* A key for any 64-byte handle. */
word handle_key(const void *handle);

record_detail note_free_memory, note_pitched_size, note_location, note_mapped_size;
record_detail note_exported_handle, note_opened_handle, note_unbound_device, note_no_context;
record_detail note_primary_retain, note_primary_release, note_primary_reset, note_ended_context;
record_detail note_green_context;
