"""How the processes that were watched through NVML alone grew."""

from collections.abc import Iterator

import numpy as np

from gpuleak.diagnosis.causes import by_holder
from gpuleak.diagnosis.model import ProcessGrowth
from gpuleak.diagnosis.node_view import NodeView


def find_process_growth(view: NodeView) -> Iterator[ProcessGrowth]:
    """The size and growth of each process that has NVML's figure and no hook."""
    for process, holdings in by_holder(view.holdings_of("nvml-charge", "charged")).items():
        series = view.series(holdings)
        first = max(int(np.argmax(series.counts)), view.moment_at(view.from_ns))
        last = max(view.work_end(process), first)
        # NVML drops a process a moment before its end is noticed.
        last = first + int(np.flatnonzero(series.size_bytes[first : last + 1]).max(initial=0))
        growth_bytes = int(series.size_bytes[last] - series.size_bytes[first])
        seconds = int(view.times_ns[last] - view.times_ns[first]) / 1e9
        yield ProcessGrowth(
            view.name(process),
            view.node.processes[process].program,
            int(series.size_bytes[last]),
            growth_bytes,
            growth_bytes / seconds if seconds else 0,
        )
