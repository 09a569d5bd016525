"""pool_cost.py pairs|training COUNT: prints the processor's ns for each, and the most KiB resident.

$MEMORY_HISTORY turns PyTorch's own tracer on.
"""

import os
import resource
import sys
import time

import torch
from torch import nn

if "MEMORY_HISTORY" in os.environ:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
model = nn.Sequential(*(e for _ in range(12) for e in (nn.Linear(64, 64), nn.ReLU()))).cuda()
optimizer, device = torch.optim.AdamW(model.parameters()), torch.device("cuda")


def pairs():
    torch.empty(64, device=device)


def training():
    optimizer.zero_grad()
    model(torch.rand(64, 64, device=device)).square().mean().backward()
    optimizer.step()


def time_part(count):
    began_ns = time.process_time_ns()
    for _ in range(count):
        work()
    return (time.process_time_ns() - began_ns) / count


work = globals()[sys.argv[1]]
times_ns = sorted(time_part(int(sys.argv[2]) // 50) for _ in range(50))
print(times_ns[len(times_ns) // 2], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
