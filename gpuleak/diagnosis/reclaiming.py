"""What reclaiming did in a run, what it left, and where it would help."""

import glob
import os
import shlex
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gpuleak.diagnosis.causes import Cause
from gpuleak.diagnosis.model import Attribution, Finding
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.system.reclaim_board import TRANSPORTS, matches
from gpuleak.system.vendors import vendor_named
from gpuleak.trace.model import RECLAIMED_STATES, Holding, Trace

_RECLAIMABLE_KINDS = ("stranded-ipc-mapping", "dead-owner-ipc-mapping")
_PASSING_ON = ("libcuda.so", "libcudart")
"""As in native/hook/reclaim/holders.c."""
_NEVER_OFFERED = ("libc10*", "libtorch*", "libnccl*", "librccl*", "libamdhip64*")
"""These go on using a mapping whatever becomes of its owner, or keep their own account of it."""
_OUT_OF_SCOPE = {
    "registration": "network registrations",
    "upper-registration": "network registrations",
    "memory-handle": "virtual-memory handles and imports",
    "memory-mapping": "virtual-memory handles and imports",
    "descriptor": "exported descriptors",
    "pool-import": "pool imports",
}


def is_reclaimed(holding: Holding) -> bool:
    return holding.state in RECLAIMED_STATES


def was_reclaiming(trace: Trace) -> bool:
    return any(node.reclaim_from is not None for node in trace.nodes)


def without_reclaimed(trace: Trace) -> Trace:
    """The trace of what the job really held, and not of what it would have."""
    nodes = [
        replace(node, holdings=[each for each in node.holdings if not is_reclaimed(each)])
        for node in trace.nodes
    ]
    return replace(trace, nodes=nodes)


def kept_bytes(cause: Cause) -> int:
    """The most of a cause that really stayed stranded at once, during the work."""
    kept = cause.view.series(each for each in cause.holdings if not is_reclaimed(each))
    return int(kept.size_bytes[: cause.work_end + 1].max())


def reclaim_options(patterns: Sequence[str]) -> str:
    """What to write after `gpuleak run`."""
    return " ".join(f"--reclaim-from {shlex.quote(each)}" for each in patterns) or "--reclaim"


def _calling_module(holder: Attribution) -> str | None:
    names = (os.path.basename(e.module or "") for e in holder.stack if not e.is_python)
    return next((each for each in names if not each.startswith(_PASSING_ON)), None)


def option_for(kind: str, holder: Attribution, view: NodeView) -> str | None:
    """The option that would reclaim a finding's memory, unless it was in force."""
    name, in_force = _calling_module(holder), view.node.reclaim_from
    if kind not in _RECLAIMABLE_KINDS or not name or matches(name, _NEVER_OFFERED):
        return None
    if in_force is not None and matches(name, [*TRANSPORTS, *in_force]):
        return None
    return reclaim_options([] if matches(name, TRANSPORTS) else [glob.escape(name)])


def reclaim_notes(trace: Trace, failing: Sequence[Finding], has_reclaimed: bool) -> Iterator[str]:
    """A sentence for each thing that a reader of a reclaiming run should know."""
    if not was_reclaiming(trace):
        return
    processes = [each for node in trace.nodes for each in node.processes]
    if count := sum(each.retried_count for each in processes):
        yield f"{count:,} allocation(s) ran out of memory, and succeeded after reclaiming."
    if count := sum(each.ambiguous_closes for each in processes):
        yield (
            f"{count:,} close(s) could have meant a reclaimed mapping or a live one at its "
            "address. The live one was kept open until the next close there."
        )
    for name in dict.fromkeys(filter(None, (_OUT_OF_SCOPE.get(each.holds) for each in failing))):
        yield f"Reclaiming closes only IPC mappings. It does not cover {name}, which leak here."
    for name in dict.fromkeys(each.vendor for node in trace.nodes for each in node.devices):
        if not (vendor := vendor_named(name)).can_reclaim:
            yield f"Reclaiming does not cover {vendor.runtime}, so nothing was given back there."
    if trace.attached:
        yield "Reclaiming ended with the attach, and left the mappings that were opened before it."
    if has_reclaimed:
        return
    modules = {os.path.basename(each.path) for each in trace.modules}
    for pattern in dict.fromkeys(e for node in trace.nodes for e in node.reclaim_from or ()):
        if not any(matches(name, [pattern]) for name in modules):
            yield f"--reclaim-from `{pattern}` matched no module that made a traced call."
