#include "hsa/details.h"
#include "hsa/queries.h"
#include "reclaim/guards.h"

static const struct error errors[] = {
    {HSA_STATUS_ERROR_OUT_OF_RESOURCES, OUT_OF_MEMORY, NULL},
    {HSA_STATUS_ERROR_INVALID_ARGUMENT, INVALID_ARGUMENT, NULL},
    {HSA_STATUS_ERROR_INVALID_ALLOCATION, INVALID_ARGUMENT, NULL},
    {0},
};

const struct library library_hsa = {
    .name = "hsa",
    .file_prefix = "libhsa-runtime64",
    .not_supported = HSA_STATUS_ERROR_NOT_INITIALIZED,
    .errors = errors,
    .vendor = "amd",
    .granule_bytes = 2 << 20,
    .note_call = note_hsa_call,
    .guard = retry_when_full,
    .runtime = &runtime_hsa,
    .may_keep_exports = true,
    .has_imports_rewritten = true,
};
