"""torn_tensors.py SCENE...: walks again and again while PyTorch takes tensors or graphs apart.

PyTorch lets go of the GIL half-way through that, with pointers to what it has already destroyed.
"""

import ctypes
import functools
import itertools
import os
import struct
import sys
import threading
import types

import numpy as np
import torch

from gpuleak.inside import keepers


def word_at(address):
    word = ctypes.c_uint64()
    ctypes.PyDLL(None).pread(memory, ctypes.byref(word), ctypes.c_size_t(8), ctypes.c_long(address))
    return word.value


def hold(duration_ns):
    """Mostly too short, as on a busy machine, so that a waiting thread takes the GIL mid-walk."""
    if next(holds) % 6 < 2:
        ctypes.PyDLL(None).usleep(duration_ns // 1000)


@functools.cache
def switch_count(interval_us):
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_uint64
    start = struct.pack("2Qi", interval_us, ctypes.pythonapi.PyThreadState_Get(), 1)
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    gil = next(at for at in itertools.count(runtime, 8) if ctypes.string_at(at, 20) == start)
    return memoryview((ctypes.c_char * 8).from_address(gil + 24)).cast("B")


def keep(box, kept):
    if "arrays" in sys.argv:
        box[0] = (kept,)
        return kept.data_ptr()
    box[0] = torch.ones(4, requires_grad=True)
    box[0].register_hook(lambda _, kept=kept: None)
    return kept.data_ptr()


holds = itertools.count()
memory = os.open("/proc/self/mem", os.O_RDONLY)
tensors = [torch.ones(4, requires_grad=True) for _ in range(50)]
# Arrays are searched late, which would slow the other scenes.
results, last = [], [[[np.empty(8, object) if "arrays" in sys.argv else [None]]]]
sample, paths = struct.pack("3Q", 1, keep(last[0][0][0], torch.ones(4)), 1), []
hook = types.SimpleNamespace(
    samples=lambda: sample,
    keeper=lambda site, fields: paths.append(fields[1:2]),
    variable=lambda *_: None,
    word_at=word_at,
    hold=hold,
    switch_count=switch_count,
)


def graph(tensor):
    for _ in range(3):
        tensor = tensor.sin()
    return tensor


def gradients():
    for each in tensors:
        each.grad = torch.ones(4)
    for each in tensors:
        each.grad = None


def detach():
    for each in results:
        each.detach_()


def replace():
    for each in results:
        each.mul_(2)
        each[:2].add_(1)
        each.data = torch.ones(4)
    for each in tensors:
        if torch.__version__ >= "2.3":
            torch.utils.swap_tensors(torch.ones(4), torch.ones(4))
        each.data.set_(torch.ones(4)).untyped_storage().resize_(0)
    results.clear()


def hooks():
    for each in results:
        last[0][0][0][0].register_hook(functools.partial(torch.add, graph(each))).remove()


def arrays():
    """NumPy releases an entry while the array still points to it."""
    for at, each in enumerate(results):
        last[0][0][0][1 + at % 7] = graph(each)


def backward():
    for each in results:
        each.sum().backward()


def run_engine():
    """As libraries for pipelines do, past torch.autograd's own functions."""
    gradients = tuple(tensors[:1] * len(results))
    torch.autograd.Variable._execution_engine.run_backward(
        tuple(results), gradients, False, False, (), True, True
    )


def walk():
    for _ in range(40 * len(sys.argv)):
        keepers.run(hook)
        threading.Event().wait(0.001)


walker = threading.Thread(target=walk)
walker.start()
while walker.is_alive():
    for scene in sys.argv[1:]:
        results[:] = map(graph, tensors) if scene != "gradients" else ()
        globals()[scene]()
print(set(paths))
