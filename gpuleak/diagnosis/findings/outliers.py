"""The ranks that differ from the rest in one finding."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median_low

from gpuleak.diagnosis.findings.cause_summary import CauseSummary
from gpuleak.diagnosis.model import Outliers, ProcessName, in_rank_order
from gpuleak.diagnosis.selection import Selection
from gpuleak.trace.model import Trace

_FEWEST_RANKS = 4
_FACTOR = 2


def ranks_on_a_gpu(trace: Trace, selection: Selection) -> dict[int, ProcessName]:
    return {
        each.rank: ProcessName(node.host, each.pid, each.rank)
        for node in trace.nodes
        for at, each in enumerate(node.processes)
        if each.rank is not None and each.first_context_ns and selection.has_process(node, at)
    }


def find_outliers(
    causes: Sequence[CauseSummary], ranks: Mapping[int, ProcessName]
) -> tuple[Outliers, ...]:
    """The ranks that hold over twice or under half of what most do, or nothing.

    There are some only where most ranks have the finding: otherwise its list of holders says it
    all.
    """
    is_sized = any(each.is_sized for each in causes)
    amounts: Counter[int] = Counter()
    names: dict[int, ProcessName] = {}
    for name, figures in (holder for each in causes for holder in each.holders):
        if name.rank is not None:
            amounts[name.rank] += figures.peak_bytes if is_sized else figures.peak_count
            names[name.rank] = name
    if len(amounts) < _FEWEST_RANKS - 1:
        return ()
    everyone = {**ranks, **names}
    usual = median_low(amounts[rank] for rank in everyone)
    if len(everyone) < _FEWEST_RANKS or not usual:
        return ()
    groups = {
        "more": [rank for rank in everyone if amounts[rank] > _FACTOR * usual],
        "less": [rank for rank in everyone if 0 < _FACTOR * amounts[rank] < usual],
        "none": [rank for rank in everyone if not amounts[rank]],
    }
    return tuple(
        Outliers(
            relation,
            in_rank_order(everyone[rank] for rank in group),
            median_low(amounts[rank] for rank in group),
            usual,
            "bytes" if is_sized else "references",
        )
        for relation, group in groups.items()
        if group
    )
