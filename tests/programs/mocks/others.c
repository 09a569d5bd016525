/* Accepts every registration and pins nothing. It is built under each library's name. */
#include "others.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

static int number(void **handle) {
    static uintptr_t count;
    *handle = (void *)++count;
    return 0;
}

int cxil_map(void *interface, void *address, size_t size, uint32_t flags, void *hints,
             void **handle) {
    return number(handle);
}
int cxil_unmap(void *handle) { return 0; }
int gdr_pin_buffer(void *session, unsigned long address, size_t size, uint64_t token,
                   uint32_t space, void **handle) {
    return number(handle);
}
int gdr_unpin_buffer(void *session, void *handle) { return 0; }
int ncclCommRegister(void *communicator, void *address, size_t size, void **handle) {
    return number(handle);
}
int ncclCommDeregister(void *communicator, void *handle) { return 0; }
struct cufile_result cuFileBufRegister(const void *address, size_t size, int flags) {
    return (struct cufile_result){0, 0};
}
struct cufile_result cuFileBufDeregister(const void *address) {
    return (struct cufile_result){0, 0};
}
