"""training.py STEPS: a small transformer's training loop. It waits for its turns
if benchmarks/lockstep.py runs it. $MEMORY_HISTORY turns PyTorch's own tracer on. With
benchmarks/pool_switch.c preloaded, the hook sees the blocks of one turn in each pair, and
timings.json gets each turn's time in its calls. Only the first two of $STRETCH turns are timed."""

import ctypes
import json
import os
import socket
import struct
import sys
import time
from pathlib import Path

import torch
from torch import nn

if "MEMORY_HISTORY" in os.environ:
    torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = nn.TransformerEncoder(layer, 6).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 64, 512).pin_memory()
process = ctypes.CDLL(None)


def train(steps):
    for _ in range(steps):
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimiser.step()
        # Last, so that no block outlives its turn.
        optimiser.zero_grad()
    torch.cuda.synchronize()


def switch(turn):
    """Sets the switch for this turn. Returns what adds up the time in its calls."""
    inside_ns = ctypes.c_long.in_dll(process, "inside_ns")
    inside_ns.value = 0
    # As lockstep.is_on has it.
    ctypes.c_int.in_dll(process, "sees_pool").value = turn.bit_count() % 2
    ctypes.c_int.in_dll(process, "is_timing").value = turn % int(os.environ["STRETCH"]) < 2
    return inside_ns


def take_turns(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as conductor:
        conductor.connect(path)
        began_ns, timings_ns = 0, []
        while conductor.send(struct.pack("qq", began_ns, time.monotonic_ns())):
            if not (order := conductor.recv(8)):
                break
            inside_ns = switch(len(timings_ns)) if "STRETCH" in os.environ else ctypes.c_long()
            began_ns = time.monotonic_ns()
            train(*struct.unpack("q", order))
            timings_ns.append(inside_ns.value)
    Path("timings.json").write_text(json.dumps(timings_ns))


train(3)
if "LOCKSTEP_SOCKET" in os.environ:
    take_turns(os.environ["LOCKSTEP_SOCKET"])
else:
    train(int(sys.argv[1]))
