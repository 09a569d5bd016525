#include "hsa/details.h"

#include "core/descriptors.h"
#include "core/pci_devices.h"
#include "hsa/queries.h"

bool has_used_hsa;

/* A GPU is function 0. Its partitions show their numbers in that place, and share its figures. */
static bool find_address(word agent, struct pci_address *found) {
    uint32_t place = 0;
    uint32_t domain = 0;
    if (!is_gpu_agent(agent) ||
        !QUERY_HSA(hsa_agent_get_info, agent, HSA_AMD_AGENT_INFO_BDFID, &place))
        return false;
    (void)QUERY_HSA(hsa_agent_get_info, agent, HSA_AMD_AGENT_INFO_DOMAIN, &domain);
    *found = (struct pci_address){domain, place >> 8 & 0xff, place >> 3 & 0x1f, 0};
    return true;
}

void note_hsa_call(const struct call *call, const struct invocation *invocation,
                   struct record *record) {
    (void)call, (void)invocation;
    STORE(has_used_hsa, true);
    record->context = HSA_CONTEXT;
    if (record->result == HSA_STATUS_ERROR_OUT_OF_RESOURCES)
        record->related = UNKNOWN_FREE_BYTES;
}

void note_hsa_agent(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        note_pci_device(&library_hsa, argument(invocation, 0), find_address, record);
}

void note_hsa_pool(const struct invocation *invocation, struct record *record) {
    struct pool_owner owner = find_pool_owner(argument(invocation, 0));
    if (!owner.is_gpu) {
        record->flags |= owner.agent ? FLAG_ON_HOST : 0;
        return;
    }
    note_pci_device(&library_hsa, owner.agent, find_address, record);
    uint64_t free_bytes = 0;
    if (record->result == HSA_STATUS_ERROR_OUT_OF_RESOURCES &&
        QUERY_HSA(hsa_agent_get_info, owner.agent, HSA_AMD_AGENT_INFO_MEMORY_AVAIL, &free_bytes))
        record->related = free_bytes;
}

/* The row for the host's memory comes right after the call's own. */
void note_hsa_allocation(const struct invocation *invocation, struct record *record) {
    note_hsa_pool(invocation, record);
    require_device(&library_hsa, record);
    record->call += !!(record->flags & FLAG_ON_HOST);
}

/* Only the last one ends anything, and only the runtime knows which is the last. */
void note_hsa_shutdown(const struct invocation *invocation, struct record *record) {
    (void)invocation;
    record->handle = HSA_CONTEXT;
    if (is_hsa_running()) {
        record->flags |= FLAG_NO_EFFECT;
    } else {
        forget_hsa_pools();
        forget_pci_handles();
    }
}

void note_hsa_export(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        record->related = hsa_handle_key(argument(invocation, 2));
}

void note_hsa_attach(const struct invocation *invocation, struct record *record) {
    hsa_amd_pointer_info_t mapping;
    if (record->result != HSA_STATUS_ERROR_OUT_OF_RESOURCES)
        record->related = hsa_handle_key(argument(invocation, 0));
    if (!record->result && describe_hsa_pointer(record->handle, &mapping))
        note_pci_device(&library_hsa, mapping.agentOwner, find_address, record);
}

void note_hsa_shared_handle(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        note_descriptor_at(argument(invocation, 0), record);
    record->share_key = record->result ? 0 : dma_buf_key(0, (int)record->handle);
}

void note_hsa_imported_handle(const struct invocation *invocation, struct record *record) {
    int descriptor = (int)argument(invocation, 0);
    record->share_key = record->result ? 0 : dma_buf_key(0, descriptor);
    if (record->share_key) {
        record->related = descriptor;
        watch_descriptor(descriptor, record);
    }
}

void note_hsa_dma_buf(const struct invocation *invocation, struct record *record) {
    if (!record->result)
        note_descriptor_at(argument(invocation, 2), record);
}
