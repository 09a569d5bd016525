"""A generated week of 8 ranks that share new buffers, read by the reducer as it is written."""

import os
import time
from pathlib import Path

from benchmarks import measuring
from support.sharing import SharingNode
from support.synthetic import GIB

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.system import procfs
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.reducing.reducer import Reducer

_HOUR_S, _DAY_S = 3600, 86400
_CALLS_PER_S, _READING_S = 100, 30


class _Week:
    def __init__(self, **options):
        self.node = SharingNode(Path(), **options)
        self.reducer = Reducer.start(self.node.job.folder, self.node.job.run)
        self.most_on_disk = 0

    def work(self, seconds, leak_bytes_a_day, calls_per_s=_CALLS_PER_S, reading_s=_READING_S):
        self.node.work(seconds, calls_per_s, leak_bytes_a_day / _DAY_S, reading_s)
        files = (each for each in self.node.job.folder.root.rglob("*") if each.is_file())
        self.most_on_disk = max(self.most_on_disk, sum(each.stat().st_size for each in files))
        self.reducer.reduce(self.node.job.now_ns)

    def look(self):
        """The trace just after a thinning, which is its poorest state, and what grows in it."""
        self.reducer.ledger.timeline._thin()
        trace = self.reducer.trace_so_far()
        return trace, [each for each in diagnose(trace).findings if each.verdict != "bounded"]


def _describe(findings):
    return "; ".join(
        f"{each.verdict}, {(each.rate_bytes_per_s or 0) * _DAY_S / GIB:.2f} GiB a day,"
        + each.reason.rpartition("It")[2]
        for each in findings
    )


def whole_week():
    week = _Week()
    measuring.heading("Day", "Calls", "Memory, MB", "Most on disk, MB", "Trace, MB", "Says")
    for day in range(1, 8):
        for _ in range(24):
            week.work(_HOUR_S, GIB)
        size_kb = int(procfs.read_status(os.getpid())["VmRSS"].split()[0])
        trace, findings = week.look()
        sizes = (size_kb * 1024, week.most_on_disk, len(encode_trace(trace)))
        figures = (f"{each / 1e6:.1f}" for each in sizes)
        measuring.row(day, f"{week.node.call_count:,}", *figures, _describe(findings))
        week.most_on_disk = 0
    week.node.end().folder.remove()


def late_leak(leak_at, leak_bytes_a_day, in_step):
    week = _Week(leak_at=leak_at, in_step=in_step)
    for _ in range(5):
        week.work(_DAY_S, 0, _CALLS_PER_S / 10, 10 * _READING_S)
        assert not week.look()[1]
    first_minutes, minutes = {}, 0
    while "leak" not in first_minutes and minutes < 24 * 60:
        minutes += (step := 10 if minutes < 120 else 30)
        week.work(60 * step, leak_bytes_a_day, _CALLS_PER_S / 10)
        for each in (findings := week.look()[1]):
            first_minutes.setdefault(each.verdict, minutes)
    times = (first_minutes.get(each, "-") for each in ("undecided", "leak"))
    path = "the churn's" if leak_at == "exchange" else "its own"
    measuring.row(
        leak_bytes_a_day // GIB,
        "in step" if in_step else "in turn",
        path,
        *times,
        _describe(findings),
    )
    week.node.end().folder.remove()


def main(_):
    whole_week()
    print(f"\nWriting and reading it took {time.process_time():.0f} s of processor time.\n")
    measuring.heading(
        "GiB a day", "Ranks leak", "Call path", "Undecided after, min", "Leak after, min", "Says"
    )
    for leak_bytes_a_day, in_step in ((GIB, False), (GIB, True), (8 * GIB, True)):
        for leak_at in ("exchange", "retry"):
            late_leak(leak_at, leak_bytes_a_day, in_step)
