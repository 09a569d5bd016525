"""Tells whether a failed call was given a wrong argument.

From release 0.4 the hook states each error's class. The tables here are for earlier traces, and
need no new entries.
"""

import errno

from gpuleak.trace.model import Failure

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


def had_wrong_argument(failure: Failure) -> bool:
    """Any other error may come from the hardware, MPS, the system or an earlier kernel."""
    if failure.error_class:
        return failure.error_class == "invalid-argument"
    for prefix, results in _BY_PREFIX.items():
        if failure.name.startswith(prefix):
            return failure.result in results
    # Verbs and GDRCopy return an errno, and libfabric and libcxi its negative.
    return abs(failure.result) in _ERRNO
