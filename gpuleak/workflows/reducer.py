"""Feeds a node's journals through the ledger while the job runs."""

import contextlib
import threading
import time
from collections.abc import Sequence

from gpuleak.capture import clock
from gpuleak.capture.folder import JournalFolder, Run
from gpuleak.files import write_atomically
from gpuleak.journal.gaps import find_gaps
from gpuleak.journal.node import NodeJournals
from gpuleak.journal.symbols import Symbolizer
from gpuleak.ledger.ledger import Ledger
from gpuleak.trace.builder import build_trace
from gpuleak.trace.model import UNFINISHED, Trace
from gpuleak.trace.names import is_hook
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows import checkpoint

_POLL_S = 0.25
_CHECKPOINT_S = 2.0
_CHECKPOINT_CALLS = 500_000


class Reducer:
    def __init__(self, folder: JournalFolder, journals: NodeJournals, ledger: Ledger) -> None:
        self._folder = folder
        self.journals = journals
        self.ledger = ledger
        self._symbolizer = Symbolizer()
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_S
        self._unsaved_events = 0

    @classmethod
    def start(cls, folder: JournalFolder, run: Run) -> "Reducer":
        return cls(folder, NodeJournals(run), Ledger(is_attached=run.attached))

    def follow(self, stop: threading.Event) -> None:
        while not stop.wait(_POLL_S):
            self.reduce(clock.now_ns())

    def _load_symbols(self) -> None:
        """Now, while the files are sure to be the ones that the job loaded."""
        for name, journal in self.journals.processes.items():
            for module in journal.definitions.modules.values():
                if not is_hook(module):
                    self._symbolizer.load(module, self.journals.outer_pid(name))

    def reduce(self, now_ns: int | None) -> None:
        for events in self.journals.read(self._folder, now_ns):
            self._load_symbols()
            self.ledger.apply(events)
            self._unsaved_events += len(events)
            is_due = time.monotonic() > self._next_checkpoint
            if now_ns is not None and (is_due or self._unsaved_events > _CHECKPOINT_CALLS):
                self.save_checkpoint()

    def save_checkpoint(self) -> None:
        began = time.monotonic()
        saved = checkpoint.encode(self.journals, self.ledger)
        # If the disk is full the segments stay, and the hook reports what it then cannot write.
        with contextlib.suppress(OSError):
            write_atomically(self._folder.checkpoint, saved)
            self.journals.discard_read_segments(self._folder)
            latest = self._trace_of(saved, [("unfinished", UNFINISHED)])
            write_atomically(self._folder.latest_trace, encode_trace(latest))
        self._unsaved_events = 0
        ended = time.monotonic()
        self._next_checkpoint = ended + max(_CHECKPOINT_S, 20 * (ended - began))

    def trace_so_far(self) -> Trace:
        return self._trace_of(checkpoint.encode(self.journals, self.ledger), [])

    def _trace_of(self, saved: bytes, gaps: list[tuple[str, str]]) -> Trace:
        """From a copy, because finishing a ledger ends it."""
        journals, ledger = checkpoint.decode(saved)
        ledger.finish()
        return build_trace(journals, ledger, self._symbolizer, [*gaps, *find_gaps(journals, False)])

    def finish(
        self, run: Run, obstacles: Sequence[str] = (), gaps: Sequence[tuple[str, str]] = ()
    ) -> Trace:
        """`obstacles` are reasons why nothing may have been seen."""
        self.reduce(None)
        self.ledger.finish()
        self.journals.run = run
        gaps = [*gaps, *find_gaps(self.journals, has_ended=True)]
        processes = self.ledger.books.processes.values()
        if not any(call.kind != "phase" for process in processes for call in process.calls):
            gaps[:0] = [("no-preload", obstacle) for obstacle in obstacles]
        return build_trace(self.journals, self.ledger, self._symbolizer, gaps)
