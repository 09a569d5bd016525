"""A second process that opens the handles which it is sent, on an AMD or Intel GPU."""

import multiprocessing
from ctypes import c_void_p
from multiprocessing.connection import Connection

from gpuleak.workflows.programs.runtimes import RUNTIMES, Runtime


def consume(vendor: str, producer: Connection) -> None:
    """Keeps each mapping in a cache until it is told to close them, as MPI libraries do."""
    runtime, cache = RUNTIMES[vendor](), []
    producer.send("ready")
    while (size_bytes := producer.recv()) is not None:
        if size_bytes:
            cache.append(runtime.open(producer.recv(), size_bytes, producer))
        while cache and not size_bytes:
            runtime.close(cache.pop())
        producer.send("done")


class Consumer:
    """The producer's side of that process."""

    def __init__(self, vendor: str) -> None:
        spawner = multiprocessing.get_context("spawn")
        self._link, far_end = spawner.Pipe()
        self._process = spawner.Process(target=consume, args=(vendor, far_end), daemon=True)
        self._process.start()
        far_end.close()
        self._link.recv()

    def share(self, runtime: Runtime, buffer: c_void_p, size_bytes: int) -> None:
        self._link.send(size_bytes)
        runtime.send(runtime.export(buffer, size_bytes), self._link)
        self._link.recv()

    def close_all(self) -> None:
        self._link.send(0)
        self._link.recv()

    def finish(self) -> int | None:
        """Returns its exit status."""
        self._link.send(None)
        self._process.join()
        return self._process.exitcode
