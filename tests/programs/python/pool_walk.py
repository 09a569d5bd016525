"""Keeps blocks in ways that the walk must name, with no framework: pool_walk.py CASE [OBJECTS]

It stands in for RMM, and reports its blocks as gpuleak.h does. It needs an empty library _C.so on
its path: the hook enters Python when a framework's extension is loaded.
"""

import contextlib
import ctypes
import sys
import time
import types
import weakref

with contextlib.suppress(ImportError):
    import _C  # noqa: F401

BLOCK_BYTES, STEPS = 1 << 20, 60
driver, context, segment = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert not driver.cuInit(0)
assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not driver.cuCtxSetCurrent(context)
assert not driver.cuMemAlloc_v2(ctypes.byref(segment), ctypes.c_size_t(2 * STEPS * BLOCK_BYTES))
report = ctypes.PyDLL(None).gpuleak_record_block
report.argtypes = ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t
free = [segment.value + at * BLOCK_BYTES for at in range(2 * STEPS)]


class DeviceBuffer:
    __slots__ = ("__weakref__", "ptr")

    def __init__(self):
        self.ptr = free.pop()
        report(b"Arena", self.ptr, BLOCK_BYTES)
        weakref.finalize(self, release, self.ptr).atexit = False


def release(address):
    report(b"Arena", address, 0)
    free.append(address)


module = sys.modules["rmm.pylibrmm.device_buffer"] = types.ModuleType("device_buffer")
module.DeviceBuffer = DeviceBuffer


def buffers():
    for _ in range(STEPS):
        yield DeviceBuffer()
        for _ in range(8):
            driver.cuMemsetD8Async(segment, 0, ctypes.c_size_t(1), None)
        time.sleep(0.012)
    time.sleep(0.2)


def closure():
    def make():
        kept = []
        return lambda each: kept.append(each)

    keep = make()
    for each in buffers():
        keep(each)


def generator():
    def collect():
        kept = {}
        while True:
            kept[f"password-{len(kept)}"] = yield

    collector = collect()
    next(collector)
    for each in buffers():
        collector.send(each)


def coroutine():
    @types.coroutine
    def next_one():
        return (yield)

    async def collect():
        kept = []
        while True:
            kept.append(await next_one())

    collector = collect()
    collector.send(None)
    for each in buffers():
        collector.send(each)


def default_argument():
    def keep(each, first=1, kept=[], last=2):  # noqa: B006
        kept.append(each)

    for each in buffers():
        keep(each)


def oldest_are_native():
    """Nothing in Python has the line's first blocks, as with a library's scratch memory."""
    kept = []
    for at, each in enumerate(buffers()):
        if at < 4:
            weakref.getweakrefs(each)[0].__callback__.detach()
        else:
            kept.append(each)


def array():
    import numpy as np

    table = np.empty(STEPS, object)
    for at, each in enumerate(buffers()):
        table[at] = each


def array_in_tuples():
    """The collector knows of nothing between the namespace and the transitions."""
    import gc

    import numpy as np

    replay = types.SimpleNamespace(parts=(({"tree": np.zeros((STEPS, 2), object)},),))
    endless = np.broadcast_to(np.array(None), 10**15)
    for at, each in enumerate(buffers()):
        gc.collect()
        replay.parts[0][0]["tree"][at, 1] = each, endless.size


def complain(*_):
    print("the walk ran the program's code")


class Wary(type):
    __getattribute__ = __eq__ = __instancecheck__ = __subclasscheck__ = __repr__ = complain
    __hash__ = None


def wary():
    names = ("__len__", "__iter__", "__eq__", "__repr__", "__bool__", "__getattribute__")
    members = dict.fromkeys(names, complain) | {"__class__": property(complain)}
    kept = Wary("Guarded", (list,), members)()
    for each in buffers():
        list.append(kept, each)


class Node:
    def __init__(self, buffer):
        self.buffer, self.me = buffer, self


def garbage():
    for each in buffers():
        Node(each)


def deep_garbage():
    """Too far from its blocks to be found from them."""
    for each in buffers():
        Node([[[[[[[[each]]]]]]]])


def crowded():
    """Beside so many other objects, which are nearer to the roots. It prints its longest pause."""
    others = [[] for _ in range(int(sys.argv[2]))]
    kept, longest_s, before_s = [[[[]]]], 0, time.monotonic()
    for each in buffers():
        kept[0][0][0].append(each)
        longest_s, before_s = max(longest_s, time.monotonic() - before_s), time.monotonic()
    print(len(others), longest_s)


def main():
    import gc

    # What is freed by then was not kept by the walk, not even for the collector.
    gc.disable()
    globals()[sys.argv[1]]()
    print("left", 2 * STEPS - len(free), gc.isenabled(), sys.getswitchinterval())


main()
