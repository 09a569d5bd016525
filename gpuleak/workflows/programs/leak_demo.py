"""A producer frees every buffer that it makes, and the GPU fills up all the same.

The consumer keeps each IPC mapping in a cache until it shuts down, as MPI libraries do.
"""

import ctypes
import multiprocessing
import sys
import time
from multiprocessing.connection import Connection
from typing import Any

from cuda.bindings import driver

BUFFER_BYTES = 16 << 20
HANDLE_BYTES = 64


def checked(returned: tuple[Any, ...]) -> Any:
    if returned[0] != driver.CUresult.CUDA_SUCCESS:
        sys.exit(f"The demo's CUDA call failed: {returned[0]!r}")
    return returned[-1]


def start_cuda() -> None:
    checked(driver.cuInit(0))
    context = checked(driver.cuDevicePrimaryCtxRetain(checked(driver.cuDeviceGet(0))))
    checked(driver.cuCtxSetCurrent(context))


def consume(producer: Connection) -> None:
    start_cuda()
    producer.send("ready")
    cache = []
    while content := producer.recv():
        handle = driver.CUipcMemHandle()
        ctypes.memmove(handle.getPtr(), content, HANDLE_BYTES)
        cache.append(checked(driver.cuIpcOpenMemHandle(handle, 1)))
        producer.send("received")
    for mapping in cache:
        checked(driver.cuIpcCloseMemHandle(mapping))


def produce(rounds: int) -> None:
    spawner = multiprocessing.get_context("spawn")
    consumer, far_end = spawner.Pipe()
    process = spawner.Process(target=consume, args=(far_end,))
    process.start()
    far_end.close()
    start_cuda()
    consumer.recv()
    for _ in range(rounds):
        time.sleep(0.025)
        buffer = checked(driver.cuMemAlloc(BUFFER_BYTES))
        handle = checked(driver.cuIpcGetMemHandle(buffer))
        consumer.send(ctypes.string_at(handle.getPtr(), HANDLE_BYTES))
        consumer.recv()
        checked(driver.cuMemFree(buffer))
    # Long enough for a sample, and for reclaiming's thread to come to the last buffer.
    time.sleep(0.25)
    consumer.send(None)
    process.join()
    sys.exit(process.exitcode)


if __name__ == "__main__":
    produce(int(sys.argv[1]))
