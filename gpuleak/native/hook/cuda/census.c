/* Device memory lies in the process's inaccessible ranges, and the driver says what is where. */
#include "cuda/census.h"

#include "core/calls.h"
#include "core/maps.h"
#include "core/process.h"
#include "core/system.h"
#include "cuda/driver.h"
#include "cuda/driver_queries.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GRANULE_BYTES ((word)2 << 20)
#define ALIGNMENT 512
#define LARGEST_RANGE_BYTES ((word)4 << 40) /* beyond it, such as a sanitizer's shadow */

struct attributes {
    word context, type, is_managed, device, is_exportable, start, size, pool, mapped_at,
        mapped_size;
};

static bool query_address(word address, struct attributes *found) {
    int names[] = {
        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
        CU_POINTER_ATTRIBUTE_IS_MANAGED,
        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE,
        CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR,
        CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
    };
    void *values[] = {&found->context,       &found->type,       &found->is_managed, &found->device,
                      &found->is_exportable, &found->start,      &found->size,       &found->pool,
                      &found->mapped_at,     &found->mapped_size};
    *found = (struct attributes){0};
    return QUERY_DRIVER(cuPointerGetAttributes, COUNT_OF(names), names, values, address);
}

static void record_find(enum row row, uint64_t time_ns, const struct attributes *found) {
    struct record record = {.call = row + 1,
                            .device = NO_DEVICE,
                            .enter_ns = time_ns,
                            .exit_ns = time_ns,
                            .handle = found->start,
                            .size = found->size,
                            .context = found->context};
    if (found->size)
        note_device((CUdevice)found->device, &record);
    append_record(&record);
}

/* Returns whether the driver answered throughout. */
static bool search_range(word start, word end) {
    word block_end = 0;
    for (word address = start; address < end;) {
        /* Small allocations share a block, which is searched closely once one is found in it. */
        if (address >= block_end)
            address = (address + GRANULE_BYTES - 1) & ~(GRANULE_BYTES - 1);
        uint64_t time_ns = now_ns();
        struct attributes found;
        if (address < end && !query_address(address, &found))
            return false;
        if (address >= end || found.type != CU_MEMORYTYPE_DEVICE || found.is_managed ||
            found.pool) {
            address += ALIGNMENT;
            continue;
        }
        enum row row = found.is_exportable ? ROW_earlier_allocation : ROW_earlier_import;
        if (!found.context) {
            row = ROW_earlier_mapping;
            found.start = found.mapped_at;
            found.size = found.mapped_size;
        }
        if (found.start == address)
            record_find(row, time_ns, &found);
        block_end = found.mapped_size == GRANULE_BYTES ? found.mapped_at + GRANULE_BYTES : 0;
        word next = (found.start + found.size + ALIGNMENT - 1) & ~(word)(ALIGNMENT - 1);
        address = next > address ? next : address + ALIGNMENT;
    }
    return true;
}

void take_census(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    bool is_whole = maps;
    char *line = NULL;
    size_t capacity = 0;
    while (maps && getline(&line, &capacity, maps) > 0) {
        struct maps_line range = parse_maps_line(line);
        if (!strncmp(range.permissions, "---p", 4))
            is_whole &= range.end - range.start <= LARGEST_RANGE_BYTES &&
                        search_range(range.start, range.end);
    }
    free(line);
    if (maps)
        fclose(maps);
    record_find(ROW_census_end, now_ns(), &(struct attributes){.start = is_whole});
}
