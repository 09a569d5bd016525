"""training.py STEPS [history]: a small transformer's training loop. Prints its time."""

import sys
import time

import torch
from torch import nn

if "history" in sys.argv:
    torch.cuda.memory._record_memory_history(max_entries=100_000)
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = nn.TransformerEncoder(layer, 6).cuda()
optimiser = torch.optim.AdamW(model.parameters())
batch = torch.randn(32, 128, 512).pin_memory()


def train(steps):
    for _ in range(steps):
        optimiser.zero_grad()
        model(batch.cuda(non_blocking=True)).square().mean().backward()
        optimiser.step()
    torch.cuda.synchronize()


train(3)
began = time.perf_counter()
train(int(sys.argv[1]))
print("loop_s", time.perf_counter() - began)
