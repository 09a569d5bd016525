/* Details of HSA calls that their arguments alone do not give. */
#pragma once

#include "core/calls.h"

/* Libraries start and shut HSA down just to look for a GPU, which must not start a journal. */
extern bool has_used_hsa;

void note_hsa_call(const struct call *call, const struct invocation *invocation,
                   struct record *record);

record_detail note_hsa_agent, note_hsa_pool, note_hsa_allocation, note_hsa_shutdown;
record_detail note_hsa_export, note_hsa_attach;
record_detail note_hsa_shared_handle, note_hsa_imported_handle, note_hsa_dma_buf;
