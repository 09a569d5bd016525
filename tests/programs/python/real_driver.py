"""Uses NVIDIA's libcuda, which needs no GPU to answer look-ups or to fail a call.

sweep NAME...   looks each name up in every version, and prints those that the hook did not take
wait [LIBUCM]   frees through a pointer that it looked up before, until its input ends
"""

import ctypes
import os
import select
import sys

driver = ctypes.CDLL("libcuda.so.1")


class Place(ctypes.Structure):
    _fields_ = [("file", ctypes.c_char_p), ("rest", ctypes.c_void_p * 3)]


def look_up(name, version, flags=0):
    function = ctypes.c_void_p()
    driver.cuGetProcAddress_v2(
        name.encode(), ctypes.byref(function), version, ctypes.c_uint64(flags), None
    )
    return function.value


def file_of(address):
    place = Place()
    ctypes.CDLL(None).dladdr(ctypes.c_void_p(address), ctypes.byref(place))
    return os.path.basename(place.file.decode())


def sweep(names):
    newest = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(newest))
    asked = [(n, v, f) for n in names for v in range(4000, newest.value + 1, 10) for f in (0, 1, 2)]
    found = {address: each[0] for each in asked if (address := look_up(*each))}
    print(len(found), *(name for at, name in found.items() if "gpuleak" not in file_of(at)))


def let_ucx_patch(library):
    start = ctypes.cast(driver.cuMemFree_v2, ctypes.c_void_p).value
    before = ctypes.string_at(start, 5)
    events = ctypes.CDLL(f"{library}/libucs.so.0", ctypes.RTLD_GLOBAL)
    events.ucm_set_event_handler(1 << 20, 0, ctypes.CDLL(None).getpid, None)
    assert ctypes.string_at(start, 5) != before


def wait(*library):
    free = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint64)(look_up("cuMemFree", 12000))
    if library:
        let_ucx_patch(*library)
    first = free(0)
    print("ready", flush=True)
    while not select.select([0], [], [], 0.01)[0]:
        assert free(0) == first


sweep(sys.argv[2:]) if sys.argv[1] == "sweep" else wait(*sys.argv[2:])
