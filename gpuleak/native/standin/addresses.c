#include "addresses.h"

#include "machine.h"

#include <stdlib.h>
#include <sys/mman.h>

void *allocate_zeroed(size_t size) {
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

uint64_t reserve_addresses(uint64_t size_bytes, int protection) {
    char *mapped = mmap(NULL, size_bytes + GRANULE_BYTES, protection,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        return 0;
    uint64_t head = round_up((uint64_t)mapped, GRANULE_BYTES) - (uint64_t)mapped;
    if (head)
        munmap(mapped, head);
    munmap(mapped + head + size_bytes, GRANULE_BYTES - head);
    return (uint64_t)mapped + head;
}

bool reserve_exactly(uint64_t address, uint64_t size_bytes) {
    void *mapped = mmap((void *)address, size_bytes, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped != MAP_FAILED && mapped != (void *)address)
        munmap(mapped, size_bytes);
    return mapped == (void *)address;
}
