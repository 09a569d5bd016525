"""Healthy jobs that fail while they load, or in their first step: fails_early.py CASE

A large model takes long over those, so they are all of the job's work.
"""

import io
import signal
import sys
import time

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 256
torch.backends.cuda.enable_mem_efficient_sdp(False)


def fail():
    time.sleep(0.4)
    raise ZeroDivisionError


def encoder():
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 2 * WIDTH, batch_first=True)
    model = nn.TransformerEncoder(layer, 12)
    for each in model.layers:
        each.register_forward_hook(lambda *_: time.sleep(0.01))
        each.register_full_backward_pre_hook(lambda *_: time.sleep(0.01))
    return model


def batch():
    return torch.rand(8, 64, WIDTH, device="cuda", requires_grad=True)


def saved_weights():
    file = io.BytesIO()
    torch.save(encoder().state_dict(), file)
    return io.BytesIO(file.getvalue())


def after_forward():
    model = encoder().cuda()
    _loss = model(batch()).square().mean()
    fail()


def in_one_line():
    model, inputs = encoder(), batch()
    _loss = model.cuda()(inputs).square().mean()
    fail()


def after_backward():
    model = encoder().cuda()
    loss = model(batch()).square().mean()
    loss.backward()
    fail()


def in_backward():
    model = encoder().cuda()
    model.layers[3].register_full_backward_pre_hook(lambda *_: fail())
    model(batch()).square().mean().backward()


def checkpointed():
    model, hidden = encoder().cuda(), batch()
    for layer in model.layers:
        hidden = checkpoint(layer, hidden, use_reentrant=False)
    hidden.mean().backward()
    fail()


def stopped():
    _weights = torch.load(saved_weights(), map_location="cuda")
    time.sleep(0.4)
    signal.raise_signal(signal.SIGTERM)


def after_own_loading():
    _weights = {name: each.cuda() for name, each in encoder().state_dict().items()}
    fail()


def too_large_to_load():
    torch.cuda.set_per_process_memory_fraction((24 << 20) / torch.cuda.mem_get_info()[1])
    try:
        torch.load(saved_weights(), map_location="cuda")
    except torch.cuda.OutOfMemoryError:
        fail()


sys.excepthook = lambda kind, *_: print(kind.__name__)
globals()[sys.argv[1]]()
