/* Virtual memory, its descriptors, and multicast objects. */
#include "driver.h"

#include <stdlib.h>
#include <sys/mman.h>

/* What a handle names. It lives while it has a reference or a mapping. */
struct physical {
    struct physical *next;
    block_id block;
    uint64_t size_bytes;
    unsigned references, mappings;
    bool is_imported, is_shareable;
    struct binding *bindings;
};

struct binding {
    struct binding *next;
    uint64_t offset;
    block_id block;
};

struct reservation {
    struct reservation *next;
    CUdeviceptr address;
    uint64_t size_bytes;
};

static struct physical *physicals;
static struct reservation *reservations;

static struct physical *find_physical(CUmemGenericAllocationHandle handle) {
    struct physical *physical = physicals;
    while (physical && (CUmemGenericAllocationHandle)physical != handle)
        physical = physical->next;
    return physical && physical->references ? physical : NULL;
}

static CUmemGenericAllocationHandle add_physical(block_id block, uint64_t size_bytes,
                                                 bool is_imported, bool is_shareable) {
    struct physical *physical = allocate_zeroed(sizeof *physical);
    *physical =
        (struct physical){physicals, block, size_bytes, 1, 0, is_imported, is_shareable, NULL};
    physicals = physical;
    return (CUmemGenericAllocationHandle)physical;
}

static void unbind(struct physical *physical, uint64_t offset, uint64_t size_bytes) {
    for (struct binding **link = &physical->bindings; *link;) {
        struct binding *binding = *link;
        if (binding->offset - offset >= size_bytes) {
            link = &binding->next;
            continue;
        }
        *link = binding->next;
        drop_block(binding->block, false);
        free(binding);
    }
}

static void free_if_unused(struct physical *physical) {
    if (physical->references || physical->mappings)
        return;
    struct physical **link = &physicals;
    while (*link != physical)
        link = &(*link)->next;
    *link = physical->next;
    unbind(physical, 0, UINT64_MAX);
    drop_block(physical->block, !physical->is_imported);
    free(physical);
}

static bool overlaps(const struct range *range, CUdeviceptr address, size_t size) {
    return range->kind == RANGE_MAPPED && range->address < address + size &&
           address < range->address + range->size_bytes;
}

static bool is_mapped(CUdeviceptr address, size_t size) {
    for (const struct range *range = ranges; range; range = range->next)
        if (overlaps(range, address, size))
            return true;
    return false;
}

static struct reservation **find_reservation(CUdeviceptr address, size_t size) {
    struct reservation **link = &reservations;
    while (*link &&
           (address < (*link)->address || address + size > (*link)->address + (*link)->size_bytes))
        link = &(*link)->next;
    return link;
}

block_id block_behind(const struct range *range) {
    if (range && range->physical)
        return range->physical->block;
    return range && range->span ? range->span->block : 0;
}

CUresult cuMemGetAllocationGranularity(size_t *bytes, const CUmemAllocationProp *properties,
                                       int option) {
    (void)properties, (void)option;
    *bytes = GRANULE_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment, CUdeviceptr wish,
                             uint64_t flags) {
    (void)alignment;
    ENTER();
    REQUIRE(address && size && size % GRANULE_BYTES == 0 && !flags, CUDA_ERROR_INVALID_VALUE);
    bool is_granted = wish && !has_fault("no-wishes") && reserve_exactly(wish, size);
    *address = is_granted ? wish : reserve_addresses(size, PROT_NONE);
    REQUIRE(*address, CUDA_ERROR_OUT_OF_MEMORY);
    struct reservation *reservation = allocate_zeroed(sizeof *reservation);
    *reservation = (struct reservation){reservations, *address, size};
    reservations = reservation;
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
    ENTER();
    struct reservation **link = find_reservation(address, size);
    struct reservation *reservation = *link;
    REQUIRE(reservation && reservation->size_bytes == size && !is_mapped(address, size),
            CUDA_ERROR_INVALID_VALUE);
    *link = reservation->next;
    munmap((void *)address, size);
    free(reservation);
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, uint64_t flags) {
    ENTER();
    REQUIRE(handle && properties && size && size % GRANULE_BYTES == 0 && !flags,
            CUDA_ERROR_INVALID_VALUE);
    bool is_domain = properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE_LOCALITY_DOMAIN;
    bool on_device = is_domain || properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE;
    CUdevice device = is_domain ? properties->location.id & UINT8_MAX : properties->location.id;
    REQUIRE_DEVICE(device);
    block_id block = create_block(machine_device(device), on_device ? size : 0);
    REQUIRE(block, CUDA_ERROR_OUT_OF_MEMORY);
    *handle = add_physical(block, size, false, properties->handle_types);
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
    ENTER();
    struct physical *physical = find_physical(handle);
    REQUIRE(physical, CUDA_ERROR_INVALID_VALUE);
    physical->references--;
    free_if_unused(physical);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
    ENTER();
    struct range *range = find_range((CUdeviceptr)address);
    REQUIRE(handle && range && range->physical, CUDA_ERROR_INVALID_VALUE);
    range->physical->references++;
    *handle = (CUmemGenericAllocationHandle)range->physical;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                  CUmemGenericAllocationHandle handle, uint64_t flags) {
    ENTER();
    struct physical *physical = find_physical(handle);
    REQUIRE(physical && size && size <= physical->size_bytes && !offset && !flags &&
                *find_reservation(address, size) && !is_mapped(address, size),
            CUDA_ERROR_INVALID_VALUE);
    add_range(RANGE_MAPPED, address, size, NULL)->physical = physical;
    physical->mappings++;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
    ENTER();
    REQUIRE(size && *find_reservation(address, size), CUDA_ERROR_INVALID_VALUE);
    for (const struct range *range = ranges; range; range = range->next)
        REQUIRE(
            !overlaps(range, address, size) ||
                (range->address >= address && range->address + range->size_bytes <= address + size),
            CUDA_ERROR_INVALID_VALUE);
    for (struct range *range = ranges, *next; range; range = next) {
        next = range->next;
        if (overlaps(range, address, size)) {
            range->physical->mappings--;
            free_if_unused(range->physical);
            remove_range(range);
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const void *access, size_t count) {
    ENTER();
    return access && count && is_mapped(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult export_descriptor(void *shared, block_id block) {
    int descriptor = export_block(block);
    REQUIRE(descriptor >= 0, CUDA_ERROR_INVALID_VALUE);
    *(int *)shared = descriptor;
    return CUDA_SUCCESS;
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle, int type,
                                      uint64_t flags) {
    ENTER();
    const struct physical *physical = find_physical(handle);
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    REQUIRE(shared && physical && physical->is_shareable && !flags, CUDA_ERROR_INVALID_VALUE);
    return export_descriptor(shared, physical->block);
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle *handle, void *shared,
                                        int type) {
    ENTER();
    REQUIRE(type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
    uint64_t size_bytes;
    block_id block = handle ? import_block((int)(intptr_t)shared, &size_bytes) : 0;
    REQUIRE(block, CUDA_ERROR_INVALID_VALUE);
    *handle = add_physical(block, size_bytes ? size_bytes : UINT64_MAX, true, false);
    return CUDA_SUCCESS;
}

CUresult cuMemGetHandleForAddressRange(void *shared, CUdeviceptr address, size_t size, int type,
                                       uint64_t flags) {
    (void)flags;
    ENTER();
    REQUIRE(shared && size && type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
            CUDA_ERROR_INVALID_VALUE);
    return export_descriptor(shared, block_behind(find_range(address)));
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle *handle,
                           const CUmulticastObjectProp *properties) {
    ENTER();
    REQUIRE(handle && properties && properties->size, CUDA_ERROR_INVALID_VALUE);
    *handle = add_physical(create_block(0, 0), properties->size, false, properties->handle_types);
    return CUDA_SUCCESS;
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device) {
    ENTER();
    REQUIRE_DEVICE(device);
    return find_physical(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult bind(CUmemGenericAllocationHandle handle, size_t offset, block_id block) {
    struct physical *physical = find_physical(handle);
    REQUIRE(physical && hold_block(block, false), CUDA_ERROR_INVALID_VALUE);
    struct binding *binding = allocate_zeroed(sizeof *binding);
    *binding = (struct binding){physical->bindings, offset, block};
    physical->bindings = binding;
    return CUDA_SUCCESS;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset,
                            CUmemGenericAllocationHandle memory, size_t memory_offset, size_t size,
                            uint64_t flags) {
    (void)memory_offset, (void)size, (void)flags;
    ENTER();
    const struct physical *bound = find_physical(memory);
    return bind(handle, offset, bound ? bound->block : 0);
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle handle, size_t offset,
                             CUdeviceptr address, size_t size, uint64_t flags) {
    (void)size, (void)flags;
    ENTER();
    return bind(handle, offset, block_behind(find_range(address)));
}

CUresult cuMulticastBindMem_v2(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                               CUmemGenericAllocationHandle memory, size_t memory_offset,
                               size_t size, uint64_t flags) {
    REQUIRE_DEVICE(device);
    REQUIRE(!flags, CUDA_ERROR_INVALID_VALUE);
    return cuMulticastBindMem(handle, offset, memory, memory_offset, size, flags);
}

CUresult cuMulticastBindAddr_v2(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                                CUdeviceptr address, size_t size, uint64_t flags) {
    REQUIRE_DEVICE(device);
    return cuMulticastBindAddr(handle, offset, address, size, flags);
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset,
                           size_t size) {
    ENTER();
    REQUIRE_DEVICE(device);
    struct physical *physical = find_physical(handle);
    REQUIRE(physical, CUDA_ERROR_INVALID_VALUE);
    unbind(physical, offset, size);
    return CUDA_SUCCESS;
}
