"""Feeds a node's journals through the ledger while the job runs."""

import contextlib
import gc
import threading
import time
from collections.abc import Iterator, Sequence

from gpuleak.capture import clock
from gpuleak.capture.folder import JournalFolder, Run
from gpuleak.files import write_atomically
from gpuleak.journal.gaps import find_gaps
from gpuleak.journal.node import NodeJournals
from gpuleak.journal.segments import Fold
from gpuleak.journal.symbols import Symbolizer
from gpuleak.ledger.folding import fold
from gpuleak.ledger.ledger import Ledger
from gpuleak.trace.builder import build_trace
from gpuleak.trace.model import UNFINISHED, Trace
from gpuleak.trace.names import is_hook
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows import checkpoint
from gpuleak.workflows.parts import PartWriter

_POLL_S = 0.25
_CHECKPOINT_S = 2.0
_CHECKPOINT_CALLS = 1_000_000


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """The collector would search the whole ledger again and again, for cycles that are in use."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Reducer:
    def __init__(self, folder: JournalFolder, journals: NodeJournals, ledger: Ledger) -> None:
        self._folder = folder
        self.journals = journals
        self.ledger = ledger
        self.fold: Fold = fold
        self._symbolizer = Symbolizer()
        self._next_checkpoint = time.monotonic() + _CHECKPOINT_S
        self._saved_count = 0

    @classmethod
    def start(cls, folder: JournalFolder, run: Run) -> "Reducer":
        return cls(folder, NodeJournals(run), Ledger(is_attached=run.attached))

    def follow(self, stop: threading.Event, writer: PartWriter | None = None) -> None:
        while True:
            if writer:
                writer.update(self.trace_so_far)
            if stop.wait(_POLL_S):
                return
            self.reduce(clock.now_ns())

    def _load_symbols(self) -> None:
        """Now, while the files are sure to be the ones that the job loaded."""
        for name, journal in self.journals.processes.items():
            for module in journal.definitions.modules.values():
                if not is_hook(module):
                    self._symbolizer.load(module, self.journals.outer_pid(name))

    def reduce(self, now_ns: int | None) -> None:
        for events in self.journals.read(self._folder, now_ns, self.fold):
            self._load_symbols()
            with _without_collection():
                self.ledger.apply(events)
            is_due = time.monotonic() > self._next_checkpoint
            if now_ns is not None and (
                is_due or self._taken_count() > self._saved_count + _CHECKPOINT_CALLS
            ):
                self.save_checkpoint(with_trace=is_due)

    def _taken_count(self) -> int:
        return sum(each.taken_count for each in self.journals.processes.values())

    def save_checkpoint(self, with_trace: bool = True) -> None:
        began = time.monotonic()
        saved = checkpoint.encode(self.journals, self.ledger)
        # If the disk is full the segments stay, and the hook reports what it then cannot write.
        with contextlib.suppress(OSError):
            write_atomically(self._folder.checkpoint, saved, is_durable=False)
            self.journals.discard_read_segments(self._folder)
            if with_trace:
                latest = self._trace_of(saved, [("unfinished", UNFINISHED)])
                write_atomically(self._folder.latest_trace, encode_trace(latest), is_durable=False)
        self._saved_count = self._taken_count()
        if with_trace:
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
