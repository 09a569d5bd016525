/* Neither a free nor a detach waits for queued work here, so no context has to be idle. */
#include "core/passing.h"
#include "hsa/queries.h"
#include "reclaim/runtime.h"

#include <sys/mman.h>

#define PAGE_BYTES 4096

static word exported_key(const struct invocation *invocation) {
    return hsa_handle_key(argument(invocation, 2));
}

static word opened_key(const struct invocation *invocation) {
    return hsa_handle_key(argument(invocation, 0));
}

/* The runtime does not tell where a block lies, and may keep one that was freed. So any block may
 * be shared, and counts as gone only once its addresses are free. */
static bool describe(word address, struct pointer *found) {
    hsa_amd_pointer_info_t info;
    *found = (struct pointer){0};
    if (!describe_hsa_pointer(address, &info))
        return false;
    word start = (word)info.agentBaseAddress;
    word unit =
        info.sizeInBytes <= library_hsa.granule_bytes && info.type == HSA_EXT_POINTER_TYPE_HSA
            ? library_hsa.granule_bytes
            : PAGE_BYTES;
    word block_start = start / unit * unit;
    word block_bytes = (start + info.sizeInBytes - block_start + unit - 1) / unit * unit;
    *found = (struct pointer){.context_id = HSA_CONTEXT,
                              .start = start,
                              .size = info.sizeInBytes,
                              .block_start = block_start,
                              .block_bytes = block_bytes,
                              .may_share_block = true};
    return true;
}

static void free_range(word start, word size) { syscall(SYS_munmap, start, size); }

/* A device's addresses are the process's own, which the runtime takes with mmap. */
static bool reserve_range(word start, word size) {
    long reserved = syscall(SYS_mmap, start, size, PROT_NONE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L);
    if (reserved != -1 && (word)reserved != start)
        free_range(reserved, size);
    return (word)reserved == start;
}

static word close_mapping(word address, word size, word key) {
    (void)size, (void)key;
    is_own_call = true;
    hsa_status_t result = QUERY_LIBRARY(library_hsa, hsa_amd_ipc_memory_detach, (void *)address);
    is_own_call = false;
    return result;
}

static word find_ended_context(void) { return is_hsa_running() ? 0 : HSA_CONTEXT; }

const struct runtime runtime_hsa = {
    .out_of_memory = HSA_STATUS_ERROR_OUT_OF_RESOURCES,
    .reclaim_row = ROW_reclaim_mapping__hsa,
    .exported_key = exported_key,
    .opened_key = opened_key,
    .describe = describe,
    .reserve_range = reserve_range,
    .free_range = free_range,
    .close = close_mapping,
    .find_ended_context = find_ended_context,
};
