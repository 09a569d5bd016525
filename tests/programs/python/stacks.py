"""Leaks from the places where Python frames are hardest to read. ctypes releases the GIL."""

import ctypes
import threading

driver = ctypes.CDLL("libcuda.so.1")
context = ctypes.c_void_p()
driver.cuInit(0)
driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)


def allocate():
    driver.cuCtxSetCurrent(context)
    driver.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4 << 20))  # allocate


def générateur():
    yield allocate()  # generator


class Dropped:
    def __del__(self):
        allocate()  # finaliser


def through_c(_):
    allocate()  # callback


def spin():
    while not finished.is_set():
        sorted(range(100), key=lambda number: -number)


finished = threading.Event()
threading.Thread(target=spin).start()
list(générateur())  # list
Dropped()
for _ in range(100):  # enough for the interpreter to specialise the calls
    list(map(through_c, [0]))  # map
for name in ("first", "second"):
    eval(compile("allocate()", f"{name}.py", "eval"))
worker = threading.Thread(target=allocate)
worker.start()
worker.join()
finished.set()
