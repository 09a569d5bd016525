#include "level_zero/details.h"

#include "core/lookup.h"
#include "core/pci_devices.h"
#include "core/queries.h"
#include "level_zero/handles.h"
#include "ze_abi.h"

#include <string.h>

#define QUERY_LEVEL_ZERO(name, ...) (!QUERY_LIBRARY(library_ze, name, __VA_ARGS__))

bool has_used_level_zero;

static const struct error errors[] = {
    {ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY, OUT_OF_MEMORY, NULL},
    {ZE_RESULT_ERROR_INVALID_ARGUMENT, INVALID_ARGUMENT, NULL},
    {ZE_RESULT_ERROR_INVALID_NULL_HANDLE, INVALID_ARGUMENT, NULL},
    {ZE_RESULT_ERROR_INVALID_NULL_POINTER, INVALID_ARGUMENT, NULL},
    {ZE_RESULT_ERROR_INVALID_SIZE, INVALID_ARGUMENT, NULL},
    {ZE_RESULT_ERROR_DEVICE_LOST, HARDWARE, NULL},
    {0},
};

static void note_call(const struct call *call, const struct invocation *invocation,
                      struct record *record) {
    (void)call, (void)invocation;
    STORE(has_used_level_zero, true);
    if (record->result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY)
        record->related = UNKNOWN_FREE_BYTES;
}

const struct library library_ze = {
    .name = "ze",
    .file_prefix = "libze_loader",
    .not_supported = ZE_RESULT_ERROR_UNINITIALIZED,
    .errors = errors,
    .vendor = "intel",
    .granule_bytes = 64 << 10,
    .note_call = note_call,
    .has_imports_rewritten = true,
};

/* The driver's extensions are reached in no other way. */
void wrap_ze_extension(const struct invocation *invocation, struct record *record) {
    const char *name = (const char *)argument(invocation, 1);
    void **answer = (void **)argument(invocation, 2);
    for (unsigned row = 0; !record->result && name && answer && row < ROW_COUNT; row++)
        if (calls[row].library == &library_ze && !strcmp(calls[row].name, name) && is_recorded(row))
            *answer = wrap_function(row, *answer);
}

static bool find_address(word device, struct pci_address *found) {
    ze_pci_ext_properties_t pci = {.stype = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
    if (!QUERY_LEVEL_ZERO(zeDevicePciGetPropertiesExt, (void *)device, &pci))
        return false;
    ze_pci_address_ext_t at = pci.address;
    *found = (struct pci_address){at.domain, at.bus, at.device, at.function};
    return true;
}

/* The arguments of a call that failed in another way may be anything. */
static bool has_sound_arguments(const struct record *record) {
    return !record->result || record->result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
}

static void note_device_at(word device, struct record *record) {
    if (has_sound_arguments(record))
        note_pci_device(&library_ze, device, find_address, record);
}

void note_ze_device(const struct invocation *invocation, struct record *record) {
    note_device_at(argument(invocation, 1), record);
}

static int descriptor_in(word chain, int type, const struct record *record) {
    return record->result ? -1 : find_chained_descriptor(chain, type);
}

void note_ze_allocation(const struct invocation *invocation, struct record *record) {
    int descriptor =
        descriptor_in(argument(invocation, 1), ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD, record);
    note_device_at(argument(invocation, 4), record);
    require_device(&library_ze, record);
    if (descriptor >= 0) {
        record->call = ROW_zeMemAllocDevice__import + 1;
        record->related = descriptor_ze_key(descriptor);
    }
}

void note_ze_shared_allocation(const struct invocation *invocation, struct record *record) {
    note_device_at(argument(invocation, 5), record);
}

static void note_export_to(word handle, struct record *record) {
    if (!record->result)
        record->related = exported_ze_key((const void *)handle);
}

void note_ze_export(const struct invocation *invocation, struct record *record) {
    note_export_to(argument(invocation, 2), record);
}

void note_ze_export_with_properties(const struct invocation *invocation, struct record *record) {
    note_export_to(argument(invocation, 3), record);
}

/* There is a handle for each tile, and the first stands for all. With no array it only counts. */
void note_zex_export(const struct invocation *invocation, struct record *record) {
    if (argument(invocation, 3))
        note_export_to(argument(invocation, 3), record);
    else
        record->call = 0;
}

/* Most of these calls only ask what a pointer is, and are not recorded. The descriptor that the
 * others get stays the driver's, and goes with the memory. */
static word key_asked_for(word properties, struct record *record) {
    int descriptor = descriptor_in(properties, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_EXPORT_FD, record);
    word key = descriptor < 0 ? 0 : descriptor_ze_key(descriptor);
    record->call = key ? record->call : 0;
    return key;
}

void note_ze_described(const struct invocation *invocation, struct record *record) {
    record->related = key_asked_for(argument(invocation, 2), record);
}

void note_ze_physical_export(const struct invocation *invocation, struct record *record) {
    record->share_key = key_asked_for(argument(invocation, 2), record);
}

static void note_open_of(const void *handle, const struct invocation *invocation,
                         struct record *record) {
    void *base;
    size_t size;
    note_ze_device(invocation, record);
    if (record->result)
        return;
    record->related = opened_ze_key(handle);
    if (QUERY_LEVEL_ZERO(zeMemGetAddressRange, (void *)argument(invocation, 0),
                         (void *)record->handle, &base, &size))
        record->size = size;
}

void note_ze_open(const struct invocation *invocation, struct record *record) {
    note_open_of(IPC_HANDLE_ARGUMENT(invocation, 2), invocation, record);
}

void note_zex_open(const struct invocation *invocation, struct record *record) {
    note_open_of((const void *)argument(invocation, 3), invocation, record);
}

void note_ze_physical(const struct invocation *invocation, struct record *record) {
    const ze_physical_mem_desc_t *description = (const void *)argument(invocation, 2);
    if (!has_sound_arguments(record))
        return;
    record->size = description->size;
    if (description->flags & ZE_PHYSICAL_MEM_FLAG_ALLOCATE_ON_HOST)
        record->flags |= FLAG_ON_HOST;
    else
        note_ze_device(invocation, record);
    int descriptor =
        descriptor_in((word)description, ZE_STRUCTURE_TYPE_EXTERNAL_MEMORY_IMPORT_FD, record);
    if (descriptor >= 0) {
        record->call = ROW_zePhysicalMemCreate__import + 1;
        record->share_key = descriptor_ze_key(descriptor);
    }
}
