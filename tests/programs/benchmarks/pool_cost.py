"""pool_cost.py pairs|training: for each count that it reads, does the work so often.

It then prints the processor's ns for one, and the most KiB that were resident.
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


work = globals()[sys.argv[1]]
# Cores differ in speed, so all copies get the same one.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
for count in map(int, sys.stdin):
    began_ns = time.process_time_ns()
    for _ in range(count):
        work()
    each_ns = (time.process_time_ns() - began_ns) / count
    print(each_ns, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, flush=True)
