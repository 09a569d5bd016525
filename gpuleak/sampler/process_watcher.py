"""Notices a journal's coming and its end, at little cost while nothing happens."""

import contextlib
import os
import threading
import time
from pathlib import Path

from gpuleak.sampler.plan import interval_at
from gpuleak.system.journal_status import (
    Identity,
    Status,
    is_being_written,
    parse_identity,
    read_status,
    wait_for_lock,
)

_NAMES_A_PAUSE, _PAUSE_S = 200, 0.01
"""Listing so many names takes about a hundredth of that pause."""


class ProcessWatcher:
    """Tells which journals have appeared, and whose processes have ended, since it was last
    asked."""

    def __init__(self, journals: Path) -> None:
        self._journals = journals
        self._seen: set[str] = set()
        self.living: dict[str, tuple[Identity, Status]] = {}
        self._locked: set[str] = set()
        """The journals whose end a thread waits for. The rest must be polled."""
        self._arrived_s = time.monotonic()
        self._list_s = 0.0
        self.alarm, self._wakeup_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        """Becomes readable when a journal may have ended."""

    @property
    def pause_s(self) -> float:
        """How long to wait before asking again.

        A job's first process is looked for often, whenever it comes.
        """
        if not self.living or self.living.keys() - self._locked:
            return interval_at(0)
        return interval_at(time.monotonic() - self._arrived_s)

    def take_arrivals(self, asks_all: bool = False) -> dict[str, Identity]:
        arrivals = {}
        for name in self._unseen_names() if asks_all or time.monotonic() > self._list_s else ():
            identity = parse_identity(name)
            if identity and (status := read_status(self._journals / name)):
                self._seen.add(name)
                self.living[name], arrivals[name] = (identity, status), identity
                self._arrived_s = time.monotonic()
                # One that is exiting already is not worth a thread.
                if status.lock_shows_life and not status.exit_ns:
                    self._watch(name)
        return arrivals

    def _unseen_names(self) -> set[str]:
        """Ended processes' journals stay, so the more there are, the longer the next list waits."""
        names = os.listdir(self._journals)
        self._list_s = time.monotonic() + len(self._seen) // _NAMES_A_PAUSE * _PAUSE_S
        return set(names) - self._seen

    def take_deaths(self, asks_all: bool = False) -> list[str]:
        with contextlib.suppress(BlockingIOError):
            os.read(self.alarm, 1 << 16)
        deaths = [
            name
            for name, known in self.living.items()
            if (asks_all or name not in self._locked)
            and not is_being_written(self._journals / name, *known)
        ]
        for name in deaths:
            del self.living[name]
        return deaths

    def _watch(self, name: str) -> None:
        def wait() -> None:
            wait_for_lock(self._journals / name)
            self._locked.discard(name)
            with contextlib.suppress(BlockingIOError):
                os.write(self._wakeup_writer, b"!")

        self._locked.add(name)
        try:
            threading.Thread(target=wait, daemon=True).start()
        except RuntimeError:
            self._locked.discard(name)
