/* Signals, queues and copies. A copy is done at once, and a queue's packets are never run. */
#include "runtime.h"

#include <string.h>

#define PACKET_BYTES 64
#define QUEUE_BYTES (2 * MIB)

hsa_status_t hsa_signal_create(int64_t value, uint32_t consumer_count, const hsa_agent_t *consumers,
                               hsa_signal_t *signal) {
    (void)consumer_count, (void)consumers;
    *signal = (uint64_t)create_object(ON_HOST, 0, sizeof value);
    hsa_signal_store_relaxed(*signal, value);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_create(int64_t value, uint32_t consumer_count,
                                   const hsa_agent_t *consumers, uint64_t attributes,
                                   hsa_signal_t *signal) {
    (void)attributes;
    return hsa_signal_create(value, consumer_count, consumers, signal);
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
    REQUIRE(signal, HSA_STATUS_ERROR_INVALID_ARGUMENT);
    destroy_object((void *)signal);
    return HSA_STATUS_SUCCESS;
}

int64_t hsa_signal_load_relaxed(hsa_signal_t signal) {
    return __atomic_load_n((int64_t *)signal, __ATOMIC_ACQUIRE);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, int64_t value) {
    __atomic_store_n((int64_t *)signal, value, __ATOMIC_RELEASE);
}

ALSO_CALLED(hsa_signal_load_scacquire, hsa_signal_load_relaxed);
ALSO_CALLED(hsa_signal_store_screlease, hsa_signal_store_relaxed);
ALSO_CALLED(hsa_signal_silent_store_relaxed, hsa_signal_store_relaxed);

/* Whatever was to set it to 0 counts as finished. */
int64_t hsa_signal_wait_scacquire(hsa_signal_t signal, int condition, int64_t value,
                                  uint64_t timeout, int wait_state) {
    (void)condition, (void)value, (void)timeout, (void)wait_state;
    hsa_signal_store_relaxed(signal, 0);
    return 0;
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, uint32_t type,
                              void (*on_error)(hsa_status_t, hsa_queue_t *, void *), void *data,
                              uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue) {
    (void)on_error, (void)data, (void)private_bytes, (void)group_bytes;
    ENTER();
    REQUIRE(is_agent(agent) && agent != CPU_AGENT, HSA_STATUS_ERROR_INVALID_AGENT);
    hsa_queue_t *made =
        create_object(DEVICE_OF(agent), QUEUE_BYTES, sizeof *made + ((size_t)size * PACKET_BYTES));
    REQUIRE(made, HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    *made = (hsa_queue_t){.type = type, .base_address = made + 1, .size = size};
    *queue = made;
    return hsa_signal_create(0, 0, NULL, &made->doorbell_signal);
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *queue) {
    hsa_signal_destroy(queue->doorbell_signal);
    destroy_object(queue);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(int profile, int rounding, const char *options,
                                       hsa_executable_t *executable) {
    (void)profile, (void)rounding, (void)options;
    *executable = (uint64_t)create_object(ON_HOST, 0, 0);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
    return hsa_signal_destroy(executable);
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
        __atomic_sub_fetch((int64_t *)done, 1, __ATOMIC_RELEASE);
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
