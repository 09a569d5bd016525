"""Programs whose memory lies inside a framework's pool. Usage: python pool_cases.py CASE

cases.md has the right answers. Each prints its framework's own count of live MiB.
"""

import sys
import time

MIB = 1 << 20


def steps(live_bytes):
    for step in range(150):
        yield step
        time.sleep(0.015)
        if step in (10, 149):
            print("step", step, "live_mib", live_bytes() // MIB, flush=True)


def running_average():
    import torch

    layer = torch.nn.Linear(1024, 1024, device="cuda")
    average = 0
    for _ in steps(torch.cuda.memory_allocated):
        error = layer(torch.rand(1024, 1024, device="cuda")).square().mean()
        average = 0.9 * average + 0.1 * error


def under_the_reserve():
    import torch

    torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")
    results = {}
    for step in steps(torch.cuda.memory_allocated):
        scratch = torch.rand(4 * MIB, device="cuda")
        results[step] = scratch[:MIB].clone()


def pinned_copies():
    import torch

    state, copies = torch.rand(MIB, device="cuda"), []
    for _ in steps(lambda: len(copies) * 4 * MIB):
        copies.append(torch.empty(MIB, pin_memory=True).copy_(state.sin_(), non_blocking=True))


def ever_longer_inputs():
    import torch

    for step in steps(torch.cuda.memory_allocated):
        torch.rand((step + 6) * MIB // 2, device="cuda").sum().item()


def jax_history():
    import os

    os.environ["XLA_PYTHON_CLIENT_MEM_FRACTION"] = "0.03"
    import jax

    advance, history = jax.jit(jax.numpy.cos), [jax.numpy.ones(MIB)]
    for _ in steps(lambda: jax.devices()[0].memory_stats()["bytes_in_use"]):
        history.append(advance(history[-1]))


CASES = running_average, under_the_reserve, pinned_copies, ever_longer_inputs, jax_history
{case.__name__.replace("_", "-"): case for case in CASES}[sys.argv[1]]()
