"""Reads the devices' memory, and logs it."""

import os
import threading
import time
from collections.abc import Callable

from gpuleak.sampler.devices import Devices
from gpuleak.sampler.node_log import NodeLogWriter, SourceFailure
from gpuleak.sampler.plan import SamplingPlan
from gpuleak.sampler.source import SourceUnavailable

_SILENCE_S = 2.0
_LAST_LIST_S = 0.2


class MemorySampler:
    """Takes readings as the plan says. It has a thread to itself, since a driver may hang."""

    def __init__(self, log: NodeLogWriter, is_attached: bool) -> None:
        self._log, self._is_attached = log, is_attached
        self.gpu_pids: frozenset[int] = frozenset()
        self._pids_by_gpu: dict[str, set[int]] = {}
        # Sysman makes the sampler itself one of the device's processes.
        self._own_pids = frozenset([os.getpid()])
        self._asked_at: float | None = None
        self._plan = SamplingPlan(time.monotonic(), is_attached)
        self._has_arrival = threading.Event()
        self._last_list: threading.Event | None = None

    def note_arrival(self, pid: int | None) -> None:
        """Samples more often again, because a process of the job has begun to use a GPU."""
        self._own_pids |= {pid} if pid else set()
        self._has_arrival.set()

    def list_once_more(self) -> None:
        """Finds a neighbour that came since the last list, whose memory passed for the job's."""
        if self._pids_by_gpu and not self.is_stuck:
            self._last_list = threading.Event()
            self._has_arrival.set()
            self._last_list.wait(_LAST_LIST_S)

    @property
    def is_stuck(self) -> bool:
        asked_at = self._asked_at
        return asked_at is not None and time.monotonic() - asked_at > _SILENCE_S

    def run(self, say_ready: Callable[[], object]) -> None:
        """Samples to the last list. Calls `say_ready` after the first reading, or its failure."""
        try:
            self._asked_at = time.monotonic()
            devices = Devices()
            self._log.write(devices.inventory)
            self._pids_by_gpu = {each.uuid: set() for each in devices.inventory.gpus}
            self._read_round(devices)
        except SourceUnavailable as error:
            self._log.write(SourceFailure(str(error), error.reasons))
            return
        finally:
            self._asked_at = None
            say_ready()
        has_failed = False
        while True:
            began = time.monotonic()
            if last_list := self._last_list:
                self._plan.note_arrival(began)
            try:
                self._read_round(devices)
            except SourceUnavailable as error:
                if not has_failed:
                    self._log.write(SourceFailure(str(error)))
                has_failed = True
            if last_list:
                last_list.set()
                return
            ended = time.monotonic()
            if self._has_arrival.wait(self._plan.pause_s(ended, ended - began)):
                self._has_arrival.clear()
                self._plan.note_arrival(time.monotonic())

    def _read_round(self, devices: Devices) -> None:
        # After an attach, the lists also say who could own an import. Unified memory has no other
        # figure.
        unified = {each.uuid for each in devices.inventory.gpus if each.is_unified}
        is_shared = {
            uuid: self._is_attached or uuid in unified or not pids <= self._own_pids
            for uuid, pids in self._pids_by_gpu.items()
        }
        for uuid, with_processes in self._plan.choose(time.monotonic(), is_shared).items():
            began = self._asked_at = time.monotonic()
            cpu_began = time.thread_time()
            try:
                reading = devices.read(uuid, with_processes)
            finally:
                self._asked_at = None
            if with_processes:
                # Time spent waiting holds up no one. Some kernels count processor time in ticks.
                cost_s = min(time.thread_time() - cpu_began, time.monotonic() - began)
                self._plan.note_list(uuid, began, cost_s)
                self._pids_by_gpu[uuid] = set(reading.bytes_by_pid or ())
            self._log.write(reading)
        self.gpu_pids = frozenset().union(*self._pids_by_gpu.values())
