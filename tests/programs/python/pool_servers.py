"""Jobs to attach to, which work until the file "stop" is there: pool_servers.py CASE

A comment that starts with a case's name marks the line that makes what it leaks.
"""

import collections
import ctypes
import os
import random
import sys
import time

WIDTH, WINDOW = 256, 2000


def steps():
    """The file "steps" gets a byte for each."""
    step = 0
    with open("steps", "wb", buffering=0) as progress:
        while not os.path.exists("stop"):
            yield (step := step + progress.write(b"."))
            if step == 20:
                print("started", flush=True)
            time.sleep(0.01)
    print("done")


def train(keep):
    import torch

    layers = (e for _ in range(8) for e in (torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU()))
    model = torch.nn.Sequential(*layers).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for _ in steps():
        output = model(torch.rand(WIDTH, WIDTH, device="cuda"))  # outputs
        optimizer.zero_grad()
        output.square().mean().backward()
        optimizer.step()
        keep(output)


def outputs():
    history = []
    train(lambda output: history.append(output.detach()))


def healthy_training():
    train(lambda output: None)


def healthy_window(average_count=0, also=lambda output: None):
    """It is full from the start, and an attach sees only a part of it replaced."""
    import torch

    def entry():
        return torch.empty(sizes.randrange(1 << 14, 1 << 16), device="cuda")

    sizes = random.Random(1)
    recent = collections.deque((entry() for _ in range(WINDOW)), WINDOW)
    averages = [torch.ones(WIDTH, device="cuda") for _ in range(average_count)]

    def keep(output):
        recent.append(entry())
        averages[:] = [0.9 * each for each in averages]
        also(output)

    train(keep)


def healthy_window_and_averages():
    """The averages take the place of their forerunners in the first step, and the window slowly."""
    healthy_window(40)


def outputs_beside_a_window():
    history = []
    healthy_window(40, lambda output: history.append(output.detach()))


def jax():
    import jax

    # On the stand-in JAX computes on the processor, and only a process with a GPU is attached to.
    driver = ctypes.CDLL("libcuda.so.1")
    assert not driver.cuInit(0)
    assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
    advance, history = jax.jit(jax.numpy.cos), [jax.numpy.ones((WIDTH, WIDTH))]
    for _ in steps():
        history.append(advance(history[-1]))  # jax


def rmm():
    import rmm

    rmm.reinitialize(pool_allocator=True, initial_pool_size=1 << 30)
    history = []
    for _ in steps():
        history.append(rmm.DeviceBuffer(size=4 * WIDTH * WIDTH))  # rmm


globals()[sys.argv[1]]()
