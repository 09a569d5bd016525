"""Which results of a traced call mean that it was given a wrong argument.

The lists are closed. Any other result may come from the hardware, MPS, the system or an earlier
kernel, and each release of a library adds more of those.
"""

import errno

_CUDA = {
    1,  # INVALID_VALUE
    101,  # INVALID_DEVICE
    207,  # ARRAY_IS_MAPPED
    211,  # NOT_MAPPED
    400,  # INVALID_HANDLE
    500,  # NOT_FOUND
    713,  # HOST_MEMORY_NOT_REGISTERED
}
_ERRNO = {errno.EINVAL, errno.ENOENT, errno.EBADF, errno.EBUSY}
_BY_PREFIX = {
    # CUDA_POINTER_INVALID, CUDA_POINTER_RANGE_ERROR, INVALID_VALUE, MEMORY_NOT_REGISTERED
    "cuFile": {5012, 5014, 5022, 5024},
    "cuIpcOpen": {*_CUDA, 205},  # MAP_FAILED. An open is judged only if its owner had gone.
    "cu": _CUDA,
    "nccl": {4, 5},  # InvalidArgument, InvalidUsage
    "ucp_": {-5, -7, -12, -15},  # INVALID_PARAM, INVALID_ADDR, NO_ELEM, BUSY
}


def means_wrong_argument(call: str, result: int) -> bool:
    for prefix, results in _BY_PREFIX.items():
        if call.startswith(prefix):
            return result in results
    # Verbs and GDRCopy return an errno, and libfabric and libcxi its negative.
    return abs(result) in _ERRNO
