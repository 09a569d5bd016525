/* The stand-in for Level Zero's loader and Intel's driver: enough of them for Intel MPI and
 * libfabric. No kernel runs. */
#pragma once

#include "../buffers.h"
#include "ze_abi.h"

#define PAGE_BYTES ((uint64_t)64 << 10)

/* A device's handle points at its number. */
extern int devices[DEVICE_COUNT];
extern bool is_started;

#define ENTER()                                                                                    \
    LOCK_RUNTIME();                                                                                \
    REQUIRE(is_started, ZE_RESULT_ERROR_UNINITIALIZED)

#define REQUIRE_DEVICE(device)                                                                     \
    REQUIRE((device) == &devices[0] || (device) == &devices[1], ZE_RESULT_ERROR_INVALID_NULL_HANDLE)

static inline int number_of(const void *device) { return *(const int *)device; }

/* Answers as each of Level Zero's lists does: with no room, only the count. */
ze_result_t list_handles(void *const *all, uint32_t all_count, uint32_t *count, void **into);
void describe_device(int device, ze_device_properties_t *properties);

ze_result_t get_ipc_handles(void *context, const void *address, uint32_t *count,
                            ze_ipc_mem_handle_t *handles);
ze_result_t open_ipc_handles(void *context, void *device, uint32_t count,
                             ze_ipc_mem_handle_t *handles, uint32_t flags, void **address);
ze_result_t import_pointer(void *driver, void *address, size_t size);
ze_result_t release_pointer(void *driver, void *address);
