"""torch_cases.py growing-list|level|fragmenting|counter-misses-zero|one-export-each"""

import sys
import time

import torch
import torch.multiprocessing as mp
from torch.multiprocessing.reductions import reduce_tensor


def megabytes(count):
    return torch.empty(count << 20, dtype=torch.uint8, device="cuda")


def train(keeps):
    history = []
    megabytes(1)
    time.sleep(0.1)
    for _ in range(320):
        temporary = torch.empty(64 << 20, dtype=torch.uint8, device="cuda")  # temporary
        del temporary
        history.append(megabytes(4))
        if not keeps:
            del history[:-8]
        time.sleep(0.005)


def fragment():
    megabytes(1)
    time.sleep(0.1)
    for step in range(60):
        megabytes(64 + 2 * step)
        time.sleep(0.02)


def rebuild(exports, acks):
    megabytes(1)
    acks.put(True)
    while (batch := exports.get()) is not None:
        for function, arguments in batch:
            function(*arguments)
        acks.put(True)


def share(exports_each):
    context = mp.get_context("spawn")
    exports, acks = context.Queue(), context.Queue()
    consumer = context.Process(target=rebuild, args=(exports, acks))
    consumer.start()
    megabytes(1)
    acks.get()
    for _ in range(24):
        time.sleep(0.05)
        weights = megabytes(64)
        batch = [reduce_tensor(weights)]  # export
        exports.put([*batch, reduce_tensor(weights)] if exports_each else batch * 2)
        acks.get()
        del weights
        torch.cuda.ipc_collect()
        torch.cuda.empty_cache()
    time.sleep(0.05)
    exports.put(None)
    consumer.join()


if __name__ == "__main__":
    mode = sys.argv[1]
    if mode in ("growing-list", "level"):
        train(keeps=mode == "growing-list")
    elif mode == "fragmenting":
        fragment()
    else:
        share(exports_each=mode == "one-export-each")
