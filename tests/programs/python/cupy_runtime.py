"""Imported first, this lets CuPy's pool run on the stand-in driver.

CuPy has the CUDA runtime linked in. Its modules reach that through one table, which this edits.
"""

import ctypes
from ctypes import c_int, c_size_t, c_void_p

from cupy_backends.cuda.api import runtime

_driver, _context, _replacements = ctypes.CDLL("libcuda.so.1"), c_void_p(), []
assert not _driver.cuInit(0)
assert not _driver.cuDevicePrimaryCtxRetain(ctypes.byref(_context), 0)
assert not _driver.cuCtxSetCurrent(_context)


def _replace(name, function, result, *arguments):
    _replacements.append(ctypes.PYFUNCTYPE(result, *arguments)(function))
    capsule = ctypes.py_object(runtime.__pyx_capi__[name])
    assert not ctypes.pythonapi.PyCapsule_SetPointer(capsule, _replacements[-1])


def _allocate(size):
    address = c_void_p()
    assert not _driver.cuMemAlloc_v2(ctypes.byref(address), c_size_t(size))
    return address.value


def _fill(address):
    _driver.cuMemsetD8Async(c_void_p(address), 0, c_size_t(1), None)


_replace("getDevice", lambda: 0, c_int)
_replace("getDeviceCount", lambda: 1, c_int)
_replace("setDevice", lambda: None, ctypes.py_object)
_replace("malloc", _allocate, c_void_p, c_size_t)
_replace(
    "free", lambda address: _driver.cuMemFree_v2(c_void_p(address)), ctypes.py_object, c_void_p
)
_replace("memsetAsync", _fill, ctypes.py_object, c_void_p)
