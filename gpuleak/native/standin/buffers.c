#include "buffers.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE_BYTES 4096

struct buffer *buffers;
pthread_mutex_t runtime_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static bool map_contents(block_id block, void *address, uint64_t size_bytes) {
    int file = open_contents(block);
    void *mapped =
        mmap(address, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0);
    close(file);
    return mapped != MAP_FAILED;
}

static struct span *create_span(block_id block, uint64_t size_bytes) {
    char *base = (char *)reserve_addresses(size_bytes, PROT_READ | PROT_WRITE);
    if (base && block && !map_contents(block, base, size_bytes)) {
        munmap(base, size_bytes);
        base = NULL;
    }
    if (!base)
        return NULL;
    struct span *span = allocate_zeroed(sizeof *span);
    *span = (struct span){base, size_bytes, block, 0};
    return span;
}

static struct buffer *add_buffer(enum buffer_kind kind, int device, char *address,
                                 uint64_t size_bytes, struct span *span) {
    static uint64_t serial;
    struct buffer *buffer = allocate_zeroed(sizeof *buffer);
    *buffer = (struct buffer){buffers,    kind,     device, address,
                              size_bytes, ++serial, span,   .descriptor = -1};
    if (span)
        span->users++;
    return buffers = buffer;
}

static bool is_vacant(const char *address, uint64_t size_bytes) {
    for (const struct buffer *each = buffers; each; each = each->next)
        if (each->address < address + size_bytes && address < each->address + each->size_bytes)
            return false;
    return true;
}

/* Right after another small buffer. */
static struct buffer *share_block(int device, uint64_t size_bytes, uint64_t granule_bytes) {
    for (const struct buffer *each = buffers; each; each = each->next) {
        if (each->kind != BUFFER_DEVICE || each->device != device ||
            each->span->size_bytes != granule_bytes)
            continue;
        char *address = each->address + round_up(each->size_bytes, PAGE_BYTES);
        if (address + size_bytes <= each->span->base + granule_bytes &&
            is_vacant(address, size_bytes))
            return add_buffer(BUFFER_DEVICE, device, address, size_bytes, each->span);
    }
    return NULL;
}

struct buffer *allocate_buffer(enum buffer_kind kind, int device, uint64_t size_bytes,
                               uint64_t granule_bytes) {
    bool is_on_device = kind == BUFFER_DEVICE;
    struct buffer *shared = is_on_device && size_bytes < granule_bytes
                                ? share_block(device, size_bytes, granule_bytes)
                                : NULL;
    if (shared || size_bytes > DEVICE_BYTES * 2)
        return shared;
    uint64_t rounded = round_up(size_bytes, is_on_device ? granule_bytes : PAGE_BYTES);
    block_id block = is_on_device ? create_block(device, rounded) : 0;
    struct span *span = block || !is_on_device ? create_span(block, rounded) : NULL;
    if (span)
        return add_buffer(kind, device, span->base, size_bytes, span);
    drop_block(block, true);
    return NULL;
}

struct buffer *import_buffer(block_id block, uint64_t block_bytes, uint64_t offset,
                             uint64_t size_bytes) {
    struct span *span = create_span(block, block_bytes);
    if (span)
        return add_buffer(BUFFER_IMPORT, device_of(block), span->base + offset, size_bytes, span);
    drop_block(block, false);
    return NULL;
}

struct buffer *register_buffer(void *address, uint64_t size_bytes) {
    return add_buffer(BUFFER_REGISTERED, ON_HOST, address, size_bytes, NULL);
}

struct buffer *find_buffer(const void *address) {
    struct buffer *each = buffers;
    while (each && (uint64_t)address - (uint64_t)each->address >= each->size_bytes)
        each = each->next;
    return each;
}

struct buffer *buffer_at(const void *address, enum buffer_kind kind) {
    struct buffer *each = buffers;
    while (each && (each->address != address || each->kind != kind))
        each = each->next;
    return each;
}

void remove_buffer(struct buffer *buffer) {
    struct buffer **link = &buffers;
    while (*link != buffer)
        link = &(*link)->next;
    *link = buffer->next;
    if (buffer->descriptor >= 0)
        close(buffer->descriptor);
    struct span *span = buffer->span;
    if (span && !--span->users) {
        munmap(span->base, span->size_bytes);
        drop_block(span->block, buffer->kind != BUFFER_IMPORT);
        free(span);
    }
    if (buffer->physical) {
        (void)!mmap(buffer->address, buffer->size_bytes, PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
        release_physical(buffer->physical);
    }
    free(buffer);
}

block_id block_of(const struct buffer *buffer) {
    if (buffer && buffer->physical)
        return buffer->physical->block;
    return buffer && buffer->span ? buffer->span->block : 0;
}

static struct physical *physical_for(block_id block, uint64_t size_bytes, bool is_imported) {
    struct physical *physical = block ? allocate_zeroed(sizeof *physical) : NULL;
    if (physical)
        *physical = (struct physical){block, size_bytes, 1, is_imported, -1};
    return physical;
}

struct physical *create_physical(int device, uint64_t size_bytes) {
    block_id block = create_block(device, size_bytes);
    close(open_contents(block));
    return physical_for(block, size_bytes, false);
}

struct physical *import_physical(int descriptor) {
    uint64_t size_bytes = 0;
    block_id block = import_block(descriptor, &size_bytes);
    return physical_for(block, size_bytes, true);
}

void release_physical(struct physical *physical) {
    if (--physical->references)
        return;
    if (physical->descriptor >= 0)
        close(physical->descriptor);
    drop_block(physical->block, !physical->is_imported);
    free(physical);
}

bool map_physical(struct physical *physical, void *address, uint64_t size_bytes) {
    if (size_bytes > physical->size_bytes || !is_vacant(address, size_bytes) ||
        !map_contents(physical->block, address, size_bytes))
        return false;
    physical->references++;
    add_buffer(BUFFER_MAPPED, device_of(physical->block), address, size_bytes, NULL)->physical =
        physical;
    return true;
}

bool unmap_range(const void *address, uint64_t size_bytes) {
    bool was_mapped = false;
    for (struct buffer *each = buffers, *next; each; each = next) {
        next = each->next;
        if (each->physical && (uint64_t)each->address - (uint64_t)address < size_bytes) {
            remove_buffer(each);
            was_mapped = true;
        }
    }
    return was_mapped;
}

void *create_object(int device, uint64_t size_bytes, size_t own_bytes) {
    block_id block = size_bytes ? create_block(device, size_bytes) : 0;
    if (size_bytes && !block)
        return NULL;
    block_id *object = allocate_zeroed((2 * sizeof block) + own_bytes);
    *object = block;
    return object + 2;
}

void destroy_object(void *object) {
    block_id *start = (block_id *)object - 2;
    drop_block(*start, true);
    free(start);
}
