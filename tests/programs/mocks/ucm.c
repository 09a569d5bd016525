/* Finds the function behind its wrapper as UCX did up to 1.15, and never calls the import. */
#include "hsa_abi.h"

#include <dlfcn.h>

int allocate_behind_ucx(hsa_amd_memory_pool_t pool, size_t size, void **address);

int allocate_behind_ucx(hsa_amd_memory_pool_t pool, size_t size, void **address) {
    __typeof__(hsa_amd_memory_pool_allocate) *real =
        dlsym(RTLD_NEXT, "hsa_amd_memory_pool_allocate");
    return real(pool, size, 0, address);
}
