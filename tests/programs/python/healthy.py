"""Real programs that do not leak. Each prints a result that must not depend on being traced."""

import sys


def pytorch():
    import torch
    from torch import nn

    torch.manual_seed(0)
    data = torch.utils.data.TensorDataset(torch.randn(8192, 256), torch.randn(8192, 1))
    loader = torch.utils.data.DataLoader(data, batch_size=128, num_workers=2, pin_memory=True)
    layers = [each for _ in range(12) for each in (nn.Linear(2048, 2048), nn.GELU())]
    model = nn.Sequential(nn.Linear(256, 2048), *layers, nn.Linear(2048, 1)).cuda()
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)
    error = torch.compile(lambda output, target: ((output - target) ** 2).mean())

    def epoch():
        for inputs, target in loader:
            loss = error(model(inputs.cuda(non_blocking=True)), target.cuda(non_blocking=True))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        return loss.item()

    print(epoch(), epoch())
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        print(epoch())
    print("profiler saw kernels:", any(each.device_time > 0 for each in profile.events()))
    inputs, graph = torch.ones(128, 256, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        output = model(inputs)
    for _ in range(50):
        graph.replay()
    print(output.sum().item())


def cupy():
    import cupy

    total = 0.0
    for step in range(300):
        values = cupy.arange((1 + step * 7 % 16) << 18, dtype=cupy.float32)
        total += float(cupy.abs(cupy.fft.rfft(cupy.sin(values))).max())
    print(total)


def jax():
    import jax

    step = jax.jit(lambda matrix: jax.numpy.tanh(matrix @ matrix.T / 1024))
    matrix = jax.random.normal(jax.random.key(0), (1024, 1024))
    for _ in range(500):
        matrix = step(matrix)
    print(float(matrix.sum()))


def mpi4py():
    import cupy
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    total = 0.0
    for step in range(100):
        sent = cupy.full((1 + step % 4) << 20, world.rank + step, dtype=cupy.float32)
        received = cupy.empty_like(sent)
        cupy.cuda.runtime.deviceSynchronize()
        world.Sendrecv(sent, 1 - world.rank, recvbuf=received, source=1 - world.rank)
        total += float(received[-1])
    if world.rank == 0:
        print(total)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
