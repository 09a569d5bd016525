"""training.py STEPS: a small transformer's training loop. It waits for its turns
if benchmarks/lockstep.py runs it. $MEMORY_HISTORY turns PyTorch's own tracer on."""

import os
import socket
import struct
import sys
import time

import torch
from torch import nn

if "MEMORY_HISTORY" in os.environ:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = nn.TransformerEncoder(layer, 6).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 64, 512).pin_memory()


def train(steps):
    for _ in range(steps):
        optimiser.zero_grad()
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimiser.step()
    torch.cuda.synchronize()


def take_turns(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as conductor:
        conductor.connect(path)
        began_ns = 0
        while conductor.send(struct.pack("qq", began_ns, time.monotonic_ns())):
            if not (order := conductor.recv(8)):
                return
            began_ns = time.monotonic_ns()
            train(*struct.unpack("q", order))


train(3)
if "LOCKSTEP_SOCKET" in os.environ:
    take_turns(os.environ["LOCKSTEP_SOCKET"])
else:
    train(int(sys.argv[1]))
