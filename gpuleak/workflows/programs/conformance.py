"""Tries what gpuleak assumes of an AMD or Intel GPU, and prints a line of JSON for each point."""

import json
import os
import sys
import time
from collections.abc import Iterator

from gpuleak.sampler.devices import Devices
from gpuleak.sampler.source import SourceUnavailable
from gpuleak.system.units import MIB, format_bytes
from gpuleak.workflows.programs.consumer import Consumer
from gpuleak.workflows.programs.runtimes import RUNTIMES, CallFailed

_BYTES = 256 * MIB
_SMALL_BYTES, _SMALL_COUNT = 4096, 256
_TOLERANCE_BYTES = 32 * MIB
_PATIENCE_S = 2

Point = tuple[str, bool, str]
"""What is assumed, whether it held, and what was seen."""


class Checks:
    """The points, each of which leaves the GPU as it found it."""

    def __init__(self, vendor: str) -> None:
        self._runtime, self._consumer = RUNTIMES[vendor](), Consumer(vendor)
        self._devices, self._base_bytes = Devices(), 0

    def _used_bytes(self) -> int:
        return self._devices.read(self._runtime.address, with_processes=False).used_bytes

    def _expect(self, assumed: str, growth_bytes: int) -> Point:
        """A driver may take a moment to give memory back."""
        deadline = time.monotonic() + _PATIENCE_S
        while True:
            seen_bytes = self._used_bytes() - self._base_bytes
            holds = abs(seen_bytes - growth_bytes) <= _TOLERANCE_BYTES
            if holds or time.monotonic() > deadline:
                return assumed, holds, f"{seen_bytes / MIB:+.0f} MiB"
            time.sleep(0.05)

    def run(self) -> Iterator[Point]:
        address, known = self._runtime.address, [e.uuid for e in self._devices.inventory.gpus]
        yield "the runtime's GPU is a sampled one", address in known, f"{address} of {len(known)}"
        for points in (self._own, self._shared, self._exported, self._small) * (address in known):
            self._base_bytes = self._used_bytes()
            yield from points()

    def _own(self) -> Iterator[Point]:
        buffer = self._runtime.allocate(_BYTES)
        yield self._expect("256 MiB show on the device", _BYTES)
        charges = self._devices.read(self._runtime.address, with_processes=True).bytes_by_pid
        own_bytes = (charges or {}).get(os.getpid(), 0)
        yield "they show for their process", own_bytes >= _BYTES, format_bytes(own_bytes)
        self._runtime.free(buffer)
        yield self._expect("a free gives them back", 0)

    def _shared(self) -> Iterator[Point]:
        buffer = self._runtime.allocate(_BYTES)
        self._consumer.share(self._runtime, buffer, _BYTES)
        yield self._expect("an import takes nothing more", _BYTES)
        self._runtime.free(buffer)
        time.sleep(0.3)
        yield self._expect("an importer keeps what was freed", _BYTES)
        self._consumer.close_all()
        yield self._expect("its close gives that back", 0)

    def _exported(self) -> Iterator[Point]:
        buffer = self._runtime.allocate(_BYTES)
        self._runtime.export(buffer, _BYTES)
        self._runtime.free(buffer)
        yield self._expect("an export alone keeps nothing", 0)

    def _small(self) -> Iterator[Point]:
        buffers = [self._runtime.allocate(_SMALL_BYTES) for _ in range(_SMALL_COUNT)]
        yield self._expect("256 small buffers take little", 0)
        for buffer in buffers:
            self._runtime.free(buffer)


if __name__ == "__main__":
    try:
        for point in Checks(sys.argv[1]).run():
            print(json.dumps(point), flush=True)
    except (CallFailed, SourceUnavailable) as error:
        sys.exit(str(error))
