"""Feeds a node's journals through the ledger while the job runs."""

import contextlib
import gc
import itertools
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from gpuleak.journal.events import CallRun, Event, WorkReading
from gpuleak.journal.gaps import find_gaps
from gpuleak.journal.node import NodeJournals
from gpuleak.journal.segments import Fold
from gpuleak.journal.symbols import Symbolizer
from gpuleak.ledger.folding import fold
from gpuleak.ledger.ledger import Ledger
from gpuleak.ledger.skipping import Skipping
from gpuleak.system import clock
from gpuleak.system.files import write_atomically
from gpuleak.system.journal_folder import JournalFolder, Run
from gpuleak.system.log import ignoring
from gpuleak.trace.model import UNFINISHED, Trace
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.cluster.parts import PartWriter
from gpuleak.workflows.reducing import checkpoint
from gpuleak.workflows.reducing.trace_builder import build_trace
from gpuleak.workflows.reducing.trace_tables import is_hook

POLL_S = 0.25
_CHECKPOINT_CALLS = 1_000_000
SKIPPING_FROM_BYTES, _SKIPPING_UNTIL_BYTES = 112 << 20, 72 << 20
"""Of a process's unread journal. Its hook gives up at 240 MiB, which includes what is read and
waits for a checkpoint. Threads that contend have up to 64 MiB of segments open."""
_BACKLOG_CHECK_S = 0.1
_FOLDED_REPEATS = 2
"""Where a record stands for more calls, reading is the work, and skipping would save little."""
_SAVING_S = 2.0
_SHARE_FOR_CHECKPOINTS, _SHARE_FOR_TRACES = 1 / 200, 1 / 50


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Pauses the garbage collector, which would search the whole ledger again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _PeriodicTask:
    """Times a task: every few seconds, or less often if it would take over its share of the
    time."""

    def __init__(self, share: float) -> None:
        self._share = share
        self._next_s = time.monotonic() + _SAVING_S

    @property
    def is_due(self) -> bool:
        return time.monotonic() > self._next_s

    @contextlib.contextmanager
    def doing(self) -> Iterator[None]:
        began_s = time.thread_time()
        # If the disk is full the segments stay, and the hook reports what it then cannot write.
        with ignoring(OSError), _without_collection():
            yield
        cost_s = time.thread_time() - began_s
        self._next_s = time.monotonic() + max(_SAVING_S, cost_s / self._share)


class Reducer:
    """Reads a node's journals into its ledger, saves checkpoints, and makes the trace."""

    def __init__(self, folder: JournalFolder, journals: NodeJournals, ledger: Ledger) -> None:
        self._folder = folder
        self.journals = journals
        self.ledger = ledger
        self.fold: Fold = fold
        self.second_ledger: Ledger | None = None
        """Gets the same events, for a caller that makes the first forget its history."""
        self._symbolizer = Symbolizer()
        self._loaded_counts: dict[str, int] = {}
        self._checkpoints = _PeriodicTask(_SHARE_FOR_CHECKPOINTS)
        self._traces = _PeriodicTask(_SHARE_FOR_TRACES)
        self._saved_count = 0
        self._skipping: Skipping | None = None
        self._backlog_check_s = 0.0

    @classmethod
    def start(cls, folder: JournalFolder, run: Run) -> "Reducer":
        return cls(folder, NodeJournals(run), Ledger(is_attached=run.attached))

    @classmethod
    def resume(cls, folder: JournalFolder, run: Run) -> "Reducer":
        """Goes on from the last checkpoint. Raises ValueError if that is damaged."""
        if not folder.checkpoint.exists():
            return cls.start(folder, run)
        return cls(folder, *checkpoint.decode(folder.checkpoint.read_bytes()))

    def follow(
        self, stop: threading.Event, writer: PartWriter | None = None, budget_s: float = math.inf
    ) -> None:
        """Goes on until it is stopped, or has used that much processor time."""
        until_s = time.thread_time() + budget_s
        while time.thread_time() < until_s:
            if writer:
                writer.update(self.trace_so_far)
            if stop.wait(POLL_S):
                return
            self.reduce(clock.now_ns(), lambda: stop.is_set() or time.thread_time() > until_s)

    def _load_symbols(self) -> None:
        """Opens the modules now, while their files are sure to be the ones that the job loaded."""
        for name, journal in self.journals.processes.items():
            modules = journal.definitions.modules
            if len(modules) != self._loaded_counts.get(name, 0):
                self._loaded_counts[name] = len(modules)
                for module in itertools.filterfalse(is_hook, modules.values()):
                    self._symbolizer.load(module, self.journals.outer_pid(name))

    def reduce(
        self, now_ns: int | None, is_called_away: Callable[[], bool] = lambda: False
    ) -> None:
        """Reads up to a time, or all there is. It can be called away after each batch."""
        for events in self.journals.read(self._folder, now_ns, self.fold):
            self._load_symbols()
            with _without_collection():
                self._apply(events if now_ns is None else self._keeping_up(events))
            # Before the next batch is read, since each takes megabytes.
            events.clear()
            if is_called_away():
                break
            if now_ns is not None:
                self._save_if_due()

    def _keeping_up(self, events: Iterable[Event]) -> Iterator[Event]:
        """The events, less what must be skipped so that no hook has to stop recording."""
        for event in events:
            if isinstance(event, CallRun):
                if time.monotonic() > self._backlog_check_s:
                    self._check_backlog(event)
                if self._skipping:
                    self.ledger.packing_for(event)
                    event = self._skipping.kept_of(event)
            yield event

    def _check_backlog(self, run: CallRun) -> None:
        unread_bytes = self.journals.most_unread_bytes(self._folder)
        is_folded = run.rows["repeats"].mean() > _FOLDED_REPEATS
        if unread_bytes > SKIPPING_FROM_BYTES and not is_folded:
            self._skipping = self._skipping or Skipping(self.ledger.packing_for(run))
        elif unread_bytes < _SKIPPING_UNTIL_BYTES:
            self._skipping = None
        self._backlog_check_s = time.monotonic() + _BACKLOG_CHECK_S

    def _skipped_calls(self) -> list[tuple[str, str]]:
        counts = [e.skipped_count for e in self.ledger.state.processes.values() if e.skipped_count]
        message = (
            f"The job made calls faster than gpuleak could follow, so {sum(counts):,} calls of "
            f"{len(counts)} process(es) were only counted, and what they opened was not seen. "
            "Leave a core free for gpuleak, or trace fewer ranks on each node."
        )
        return [("calls-skipped", message)] if counts else []

    def read_work_clocks(self) -> None:
        """Applies the clocks as of the last `reduce`, for a caller that cannot wait for the
        sampler."""
        readings = [
            WorkReading(clock.now_ns(), name, journal.status.launch_count)
            for name, journal in self.journals.processes.items()
            if not journal.is_exhausted
        ]
        self._apply(readings)

    def _apply(self, events: Iterable[Event]) -> None:
        events = list(events) if self.second_ledger else events
        for ledger in filter(None, (self.ledger, self.second_ledger)):
            ledger.apply(events)

    def _save_if_due(self) -> None:
        if self._traces.is_due:
            self._save_latest_trace()
        if self._checkpoints.is_due or self._taken_count() > self._saved_count + _CHECKPOINT_CALLS:
            self._save_checkpoint()

    def _taken_count(self) -> int:
        return sum(each.taken_count for each in self.journals.processes.values())

    def _save_checkpoint(self) -> None:
        with self._checkpoints.doing():
            saved = checkpoint.encode(self.journals, self.ledger)
            write_atomically(self._folder.checkpoint, saved, is_durable=False)
            self.journals.discard_read_segments(self._folder)
        self._saved_count = self._taken_count()

    def _save_latest_trace(self) -> None:
        with self._traces.doing():
            latest = encode_trace(self.trace_so_far([("unfinished", UNFINISHED)]))
            write_atomically(self._folder.latest_trace, latest, is_durable=False)

    def trace_so_far(
        self, gaps: Sequence[tuple[str, str]] = (), ledger: Ledger | None = None
    ) -> Trace:
        gaps = [*gaps, *find_gaps(self.journals, has_ended=False), *self._skipped_calls()]
        with (ledger or self.ledger).as_if_finished() as finished, _without_collection():
            return build_trace(self.journals, finished, self._symbolizer, gaps)

    def finish(
        self, run: Run, obstacles: Sequence[str] = (), gaps: Sequence[tuple[str, str]] = ()
    ) -> Trace:
        """Reads the rest and returns the trace. `obstacles` say why nothing may have been seen."""
        self.reduce(None)
        self.ledger.finish()
        self.journals.run = run
        gaps = [*gaps, *find_gaps(self.journals, has_ended=True), *self._skipped_calls()]
        processes = self.ledger.state.processes.values()
        if not any(call.kind != "phase" for process in processes for call in process.calls):
            gaps[:0] = [("no-preload", obstacle) for obstacle in obstacles]
        with _without_collection():
            return build_trace(self.journals, self.ledger, self._symbolizer, gaps)
