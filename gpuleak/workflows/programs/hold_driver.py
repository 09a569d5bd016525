"""Starts the driver and waits for its input to end, so that `doctor` can attach to it."""

import ctypes
import sys

if __name__ == "__main__":
    ctypes.CDLL("libcuda.so.1").cuInit(0)
    print("ready", flush=True)
    sys.stdin.read()
