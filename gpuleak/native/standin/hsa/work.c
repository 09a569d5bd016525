/* Executables and copies. A copy is done at once. */
#include "runtime.h"

#include <string.h>

hsa_status_t hsa_executable_create_alt(int profile, int rounding, const char *options,
                                       hsa_executable_t *executable) {
    (void)profile, (void)rounding, (void)options;
    *executable = (uint64_t)create_object(ON_HOST, 0, 0);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
    destroy_object((void *)executable);
    return HSA_STATUS_SUCCESS;
}

/* HIP loads kernels of its own before it uses a stream. All are this one. */
hsa_status_t hsa_executable_symbol_get_info(uint64_t symbol, int attribute, void *value) {
    static const char kernel[256];
    (void)symbol;
    if (attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT)
        *(const void **)value = kernel;
    else
        memset(value, 0, attribute == HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK ? 1 : 4);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_memory_copy(void *to, const void *from, size_t size) {
    memmove(to, from, size);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_fill(void *to, uint32_t value, size_t count) {
    while (count--)
        ((uint32_t *)to)[count] = value;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t to_agent, const void *from,
                                       hsa_agent_t from_agent, size_t size, uint32_t wait_count,
                                       const hsa_signal_t *waits, hsa_signal_t done) {
    (void)to_agent, (void)from_agent, (void)wait_count, (void)waits;
    memmove(to, from, size);
    if (done)
        hsa_signal_subtract_relaxed(done, 1);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void *to, hsa_agent_t to_agent, const void *from,
                                                 hsa_agent_t from_agent, size_t size,
                                                 uint32_t wait_count, const hsa_signal_t *waits,
                                                 hsa_signal_t done, int engine, bool is_forced) {
    (void)engine, (void)is_forced;
    return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, size, wait_count, waits, done);
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t to, hsa_agent_t from,
                                               uint32_t *engines) {
    (void)to, (void)from;
    *engines = 1;
    return HSA_STATUS_SUCCESS;
}
