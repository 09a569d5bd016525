/* IPC handles and dma-bufs. */
#include "runtime.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* As in ROCm's dma-buf mode, a reused address repeats a handle. In legacy mode none repeats. */
struct handle {
    uint64_t pid, address, serial, unused;
};

/* What the owner's runtime would answer over its socket. */
struct export {
    block_id block;
    uint64_t block_bytes, offset, size_bytes, serial;
};

static int open_export(struct handle handle, int flags) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/export-%lu-%lx", getenv("GPULEAK_SIMULATED_MACHINE"),
             handle.pid, handle.address);
    return open(path, flags | O_CLOEXEC, 0600);
}

hsa_status_t hsa_amd_ipc_memory_create(void *address, size_t size, hsa_amd_ipc_memory_t *handle) {
    ENTER();
    struct buffer *buffer = buffer_at(address, BUFFER_DEVICE);
    REQUIRE(buffer && size == buffer->size_bytes, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    const struct span *span = buffer->span;
    const char *legacy = getenv("HSA_ENABLE_IPC_MODE_LEGACY");
    bool is_legacy = legacy && !strcmp(legacy, "1");
    struct handle made = {getpid(), (uint64_t)address, is_legacy ? buffer->serial : 0, 0};
    struct export export = {span->block, span->size_bytes, buffer->address - span->base, size,
                            made.serial};
    int file = open_export(made, O_WRONLY | O_CREAT);
    bool is_written = pwrite(file, &export, sizeof export, 0) == sizeof export;
    close(file);
    REQUIRE(is_written, HSA_STATUS_ERROR);
    /* "keeps-exports": like the releases that never close an export's own descriptor. */
    if (!buffer->exports++ && !is_legacy && devices_are("keeps-exports"))
        export_block(span->block);
    memcpy(handle, &made, sizeof made);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t *handle, size_t size,
                                       uint32_t agent_count, const hsa_agent_t *agents,
                                       void **address) {
    (void)agent_count, (void)agents;
    ENTER();
    struct handle given;
    struct export export;
    memcpy(&given, handle, sizeof given);
    int file = open_export(given, O_RDONLY);
    bool is_read = pread(file, &export, sizeof export, 0) == sizeof export;
    close(file);
    REQUIRE(is_read && export.serial == given.serial && size == export.size_bytes &&
                hold_block(export.block, true),
            HSA_STATUS_ERROR_INVALID_ARGUMENT);
    const struct buffer *mapping =
        import_buffer(export.block, export.block_bytes, export.offset, size);
    REQUIRE(mapping, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    *address = mapping->address;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_detach(void *address) {
    ENTER();
    struct buffer *mapping = buffer_at(address, BUFFER_IMPORT);
    REQUIRE(mapping, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    remove_buffer(mapping);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_portable_export_dmabuf(const void *address, size_t size, int *descriptor,
                                            uint64_t *offset) {
    ENTER();
    const struct buffer *buffer = find_buffer(address);
    REQUIRE(size && block_of(buffer), HSA_STATUS_ERROR_INVALID_ALLOCATION);
    *offset = (const char *)address - (buffer->span ? buffer->span->base : buffer->address);
    *descriptor = export_block(block_of(buffer));
    return *descriptor < 0 ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_portable_close_dmabuf(int descriptor) {
    return close(descriptor) ? HSA_STATUS_ERROR_INVALID_ARGUMENT : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_export_shareable_handle(int *descriptor,
                                                  hsa_amd_vmem_alloc_handle_t handle,
                                                  uint64_t flags) {
    (void)flags;
    ENTER();
    REQUIRE(handle, HSA_STATUS_ERROR_INVALID_ALLOCATION);
    *descriptor = export_block(((const struct physical *)handle)->block);
    return *descriptor < 0 ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_vmem_import_shareable_handle(int descriptor,
                                                  hsa_amd_vmem_alloc_handle_t *handle) {
    ENTER();
    *handle = (uint64_t)import_physical(descriptor);
    return *handle ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}
