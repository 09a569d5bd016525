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


def jax_shards():
    """Reading an array makes an object for each shard, and those have no memory of their own."""
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=2"
    import jax
    import numpy as np

    mesh = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("rows",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("rows"))
    state, advance = jax.device_put(np.ones((512, 512), "f"), sharding), jax.jit(jax.numpy.cos)
    wholes, pieces = [], []
    for _ in steps():
        wholes.append(state := advance(state))
        np.asarray(state)
        pieces += [each.data for each in state.addressable_shards]
    time.sleep(1)
    if sys.argv[2] == "pieces":
        wholes.clear()
        time.sleep(1)
        # The peak shows whether the pieces count now.
        pieces.append(jax.device_put(np.ones(30 << 20, "b")))
        time.sleep(1)


def jax_constants():
    """jit makes a second object for the memory of an array that a function closes over."""
    import jax

    functions = []
    for step in steps():
        constant = jax.numpy.ones((512, 512)) * step
        functions.append(jax.jit(lambda each, constant=constant: each + constant))
        functions[-1](1.0)
    time.sleep(1)


def jax_results():
    """Results of one call that are alike, beside which a number is kept."""
    import jax

    advance = jax.jit(lambda weights: ([each * 2 for each in weights], weights[0].sum()))
    weights, kept = [jax.numpy.ones((256, 256))] * 4, []
    for _ in steps():
        weights, loss = advance(weights)
        kept.append(weights if sys.argv[2] == "weights" else loss)
    time.sleep(1)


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
