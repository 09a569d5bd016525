/* Opens and closes mappings from a library of its own, whose file name the test chooses. */
#include "cuda_abi.h"

/* The result is volatile so that these are no tail calls, which would hide the library. */
CUresult transport_open(CUdeviceptr *address, CUipcMemHandle handle) {
    volatile CUresult result = cuIpcOpenMemHandle_v2(address, handle, 1);
    return result;
}

CUresult transport_close(CUdeviceptr address) {
    volatile CUresult result = cuIpcCloseMemHandle(address);
    return result;
}

/* As UCX's: gives the program a pointer into a mapping. */
signed char ucp_rkey_ptr(void *key, uint64_t offset, void **pointer) {
    *pointer = (char *)key + offset;
    return 0;
}
