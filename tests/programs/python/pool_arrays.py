"""CuPy and JAX: pool_arrays.py CASE [leak]

A comment that starts with a case's name marks the line that makes what it leaks.
"""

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


globals()[sys.argv[1]]()
