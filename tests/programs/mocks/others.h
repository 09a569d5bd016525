/* The registration calls of libcxi, gdrcopy, NCCL and cuFile, with opaque types as pointers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct cufile_result {
    int error, driver_error;
};

int cxil_map(void *interface, void *address, size_t size, uint32_t flags, void *hints,
             void **handle);
int cxil_unmap(void *handle);
int gdr_pin_buffer(void *session, unsigned long address, size_t size, uint64_t token,
                   uint32_t space, void **handle);
int gdr_unpin_buffer(void *session, void *handle);
int ncclCommRegister(void *communicator, void *address, size_t size, void **handle);
int ncclCommDeregister(void *communicator, void *handle);
struct cufile_result cuFileBufRegister(const void *address, size_t size, int flags);
struct cufile_result cuFileBufDeregister(const void *address);
