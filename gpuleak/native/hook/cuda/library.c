#include "cuda/library.h"

#include "core/work.h"
#include "cuda/driver.h"
#include "cuda/driver_queries.h"
#include "cuda/pools.h"
#include "reclaim/guards.h"

static const struct error errors[] = {
    {2, OUT_OF_MEMORY, NULL},
    {1, INVALID_ARGUMENT, NULL},        /* INVALID_VALUE */
    {101, INVALID_ARGUMENT, NULL},      /* INVALID_DEVICE */
    {205, INVALID_ARGUMENT, "acquire"}, /* MAP_FAILED */
    {207, INVALID_ARGUMENT, NULL},      /* ARRAY_IS_MAPPED */
    {211, INVALID_ARGUMENT, NULL},      /* NOT_MAPPED */
    {400, INVALID_ARGUMENT, NULL},      /* INVALID_HANDLE */
    {500, INVALID_ARGUMENT, NULL},      /* NOT_FOUND */
    {713, INVALID_ARGUMENT, NULL},      /* HOST_MEMORY_NOT_REGISTERED */
    {214, HARDWARE, NULL},              /* ECC_UNCORRECTABLE */
    {220, HARDWARE, NULL},              /* NVLINK_UNCORRECTABLE */
    {226, HARDWARE, NULL},              /* CONTAINED */
    {0},
};

HOT_CODE static void note_call(const struct call *call, const struct invocation *invocation,
                               struct record *record) {
    bool succeeded = record->result == 0;
    if (!(call->skips_context && succeeded))
        note_current_context(record);
    /* A captured free can only be of what a graph allocates. */
    if (call->stream && succeeded && (call->action != ACTION_release || LOAD(has_graph_memory)))
        note_capture(read_source(call->stream, invocation, true), call->stream & PER_THREAD,
                     record);
}

const struct library library_cuda = {
    .name = "cuda",
    .file_prefix = DRIVER_FILE_PREFIX,
    .not_supported = CUDA_ERROR_NOT_SUPPORTED,
    .errors = errors,
    .vendor = "nvidia",
    .granule_bytes = 2 << 20,
    .graph_chunk_bytes = 32 << 20,
    .note_call = note_call,
    .guard = retry_when_full,
    .runtime = &runtime_cuda,
};
