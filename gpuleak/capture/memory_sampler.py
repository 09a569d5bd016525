"""Decides when to ask NVML, and logs what it says.

NVML shares locks with the job's own calls, above all when it lists a device's processes. A timeline
has only so many points, so the older the job's newest process is, the less often NVML is asked.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

from gpuleak.capture.node_log import NodeLogWriter, NvmlFailure
from gpuleak.capture.nvml import Nvml, NvmlUnavailable

_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S, _READINGS_BY_AGE = 0.01, 0.1, 1 / 200
_LONGEST_LIST_INTERVAL_S, _LISTS_BY_AGE = 1.0, 1 / 8
_SILENCE_S = 2.0


class MemorySampler:
    def __init__(self, log: NodeLogWriter, always_lists: bool) -> None:
        self._log, self._always_lists = log, always_lists
        self.gpu_pids: frozenset[int] = frozenset()
        self._pids_by_gpu: dict[str, set[int]] = {}
        self._own_pids: frozenset[int] = frozenset()
        self._asked_at: float | None = None
        self._last_arrival = time.monotonic()
        self._has_arrival = threading.Event()

    def note_arrival(self, pid: int | None) -> None:
        """A process of the job has begun to use a GPU."""
        self._own_pids |= {pid} if pid else set()
        self._last_arrival = time.monotonic()
        self._has_arrival.set()

    @property
    def is_stuck(self) -> bool:
        asked_at = self._asked_at
        return asked_at is not None and time.monotonic() - asked_at > _SILENCE_S

    def run(self, say_ready: Callable[[], object]) -> None:
        """For ever, in a thread of its own."""
        try:
            self._asked_at = time.monotonic()
            nvml = Nvml()
            self._log.write(nvml.inventory)
            self._read_once(nvml, lists_all=True)
        except NvmlUnavailable as error:
            self._log.write(NvmlFailure(str(error)))
            return
        finally:
            self._asked_at = None
            say_ready()
        has_failed = False
        durations_s = deque([0.0], maxlen=8)
        listed_at = time.monotonic()
        while True:
            began = time.monotonic()
            age_s = began - self._last_arrival
            is_list_due = began - listed_at > min(age_s * _LISTS_BY_AGE, _LONGEST_LIST_INTERVAL_S)
            listed_at = began if is_list_due else listed_at
            try:
                self._read_once(nvml, is_list_due or self._always_lists)
            except NvmlUnavailable as error:
                if not has_failed:
                    self._log.write(NvmlFailure(str(error)))
                has_failed = True
            # One that is always slow is asked less often too. A single slow answer only means that
            # it waited for a context to be made.
            durations_s.append(time.monotonic() - began)
            by_age_s = min(age_s * _READINGS_BY_AGE, _LONGEST_INTERVAL_S)
            interval_s = max(_SHORTEST_INTERVAL_S, by_age_s, 4 * min(durations_s))
            self._has_arrival.wait(min(interval_s, 0.5))
            self._has_arrival.clear()

    def _read_once(self, nvml: Nvml, lists_all: bool) -> None:
        # Where others are on a device, every reading needs their part, to tell it from the job's.
        unshared = [uuid for uuid, pids in self._pids_by_gpu.items() if pids <= self._own_pids]
        unlisted = [] if lists_all else unshared
        self._asked_at = time.monotonic()
        try:
            readings = nvml.read(unlisted)
        finally:
            self._asked_at = None
        for reading in readings:
            self._log.write(reading)
            if reading.uuid not in unlisted:
                self._pids_by_gpu[reading.uuid] = set(reading.bytes_by_pid or ())
        self.gpu_pids = frozenset().union(*self._pids_by_gpu.values())
