"""The device for the PyTorch programs: a GPU, or else the CPU over mocks/caching_pool.c."""

import ctypes
import os

if library := os.environ.get("POOL_LIBRARY"):
    # Before PyTorch, so that its libraries find the pool's functions first.
    _pool = ctypes.CDLL(library, os.RTLD_GLOBAL | os.RTLD_LAZY)
    _pool.count_live_bytes.restype = ctypes.c_size_t

import torch

DEVICE = "cpu" if library else "cuda"
if library:
    torch.set_num_threads(1)
    _pool.start_pool()
elif limit := os.environ.get("POOL_LIMIT_MIB"):
    torch.cuda.set_per_process_memory_fraction((int(limit) << 20) / torch.cuda.mem_get_info()[1])
live_bytes = _pool.count_live_bytes if library else torch.cuda.memory_allocated
