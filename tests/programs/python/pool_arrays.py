"""CuPy, JAX and RMM: pool_arrays.py CASE [leak]

A comment that starts with a case's name marks the line that makes what it leaks.
"""

import contextlib
import os
import sys
import time

LEAKS = sys.argv[2:] == ["leak"]


def steps():
    for step in range(60):
        yield step
        time.sleep(0.02)


def cupy():
    if "GPULEAK_SIMULATED_MACHINE" in os.environ:
        import cupy_runtime  # noqa: F401
    import cupy

    frames = {}
    for step in steps():
        scratch = cupy.empty(1 << 20, cupy.float32)
        scratch.data.memset_async(0, 1)
        frames[step if LEAKS else 0] = cupy.empty((512, 512), cupy.float32)  # cupy
    print("live", cupy.get_default_memory_pool().used_bytes())


def jax():
    import jax

    advance, history = jax.jit(jax.numpy.cos), [jax.numpy.ones((512, 512))]
    for _ in steps():
        history.append(advance(history[-1]))  # jax
        del history[: 0 if LEAKS else -1]


def with_rmm(make, most_mib=256):
    import rmm

    pool = rmm.mr.PoolMemoryResource(rmm.mr.CudaMemoryResource(), 32 << 20, most_mib << 20)
    statistics = rmm.mr.StatisticsResourceAdaptor(pool)
    rmm.mr.set_current_device_resource(statistics)
    frames = {}
    for step in steps():
        rmm.DeviceBuffer(size=4 << 20)
        frames[step if LEAKS else 0] = make()
    print("peak", statistics.allocation_counts.peak_bytes)


def rmm(most_mib=256):
    from rmm import DeviceBuffer

    with_rmm(lambda: DeviceBuffer(size=1 << 20), most_mib)  # rmm


def rmm_until_full():
    with contextlib.suppress(MemoryError):
        rmm(48)


def rmm_for_cupy():
    import cupy
    from rmm.allocators.cupy import rmm_cupy_allocator

    cupy.cuda.set_allocator(rmm_cupy_allocator)
    with_rmm(lambda: cupy.zeros((512, 512), cupy.float32))  # rmm_for_cupy


def rmm_for_pytorch():
    import torch
    from rmm.allocators.torch import rmm_torch_allocator

    torch.cuda.memory.change_current_allocator(rmm_torch_allocator)
    with_rmm(lambda: torch.zeros(512, 512, device="cuda"))  # rmm_for_pytorch


globals()[sys.argv[1]]()
