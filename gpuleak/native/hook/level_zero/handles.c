#include "level_zero/handles.h"

#include "core/descriptors.h"
#include "ze_abi.h"

#define LONGEST_CHAIN 32

/* As Intel's driver fills a handle in. The last three members are new in its release 25.35. */
struct __attribute__((packed)) layout {
    int32_t descriptor, unused;
    uint64_t pool_offset; /* small allocations may share a file */
    int32_t exporter;
    uint8_t types[2];
    int32_t exporters_descriptor;
};

static word key_of(int pid, int descriptor, word pool_offset) {
    word file = dma_buf_key(pid, descriptor);
    return file ? mix(file, pool_offset) : 0;
}

word descriptor_ze_key(int descriptor) { return key_of(0, descriptor, 0); }

word exported_ze_key(const void *handle) {
    const struct layout *parts = handle;
    return key_of(0, parts->descriptor, parts->pool_offset);
}

/* Unless the importer has put its own copy in, the driver fetches the exporter's descriptor. */
word opened_ze_key(const void *handle) {
    const struct layout *parts = handle;
    bool is_exporters = parts->exporter > 0 && parts->descriptor == parts->exporters_descriptor;
    return key_of(is_exporters ? parts->exporter : 0, parts->descriptor, parts->pool_offset);
}

int find_chained_descriptor(word chain, int type) {
    const ze_base_desc_t *link = (const void *)chain;
    for (unsigned count = 0; link && count < LONGEST_CHAIN; count++, link = link->pNext)
        if (count && link->stype == type)
            return ((const ze_external_memory_import_fd_t *)link)->fd;
    return -1;
}
