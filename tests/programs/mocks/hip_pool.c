/* Stands for PyTorch's allocator on ROCm, which takes its blocks from hipMalloc. */
#include <stddef.h>

int hipMalloc(void **address, size_t size);
void *pool_allocate(size_t size);

void *pool_allocate(size_t size) {
    void *block;
    return hipMalloc(&block, size) ? NULL : block;
}
