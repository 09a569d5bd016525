"""The ranks that differ from the rest in one finding."""

from collections import Counter
from collections.abc import Sequence
from statistics import median_low

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.model import Outliers, ProcessName, in_rank_order

_FEWEST_RANKS = 4
_FACTOR = 2


def find_outliers(causes: Sequence[Cause]) -> tuple[Outliers, ...]:
    """The ranks that hold over twice or under half of what most do, or nothing.

    There are some only where most ranks have the finding: otherwise its list of holders says it
    all.
    """
    is_sized = any(each.peak_bytes for cause in causes for each in cause.holdings)
    amounts: Counter[int] = Counter()
    names: dict[int, ProcessName] = {}
    for cause in causes:
        for process, figures in cause.figures_by_holder.items():
            if (name := cause.view.name(process)).rank is not None:
                amounts[name.rank] += figures.peak_bytes if is_sized else figures.peak_count
                names[name.rank] = name
    if len(amounts) < _FEWEST_RANKS - 1:
        return ()
    everyone = {
        each.rank: ProcessName(node.host, each.pid, each.rank)
        for node in causes[0].view.trace.nodes
        for at, each in enumerate(node.processes)
        if each.rank is not None
        and each.first_context_ns
        and causes[0].view.selection.has_process(node, at)
    } | names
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
            in_rank_order(everyone[rank] for rank in ranks),
            median_low(amounts[rank] for rank in ranks),
            usual,
            "bytes" if is_sized else "references",
        )
        for relation, ranks in groups.items()
        if ranks
    )
