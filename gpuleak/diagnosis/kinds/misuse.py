"""Wrong calls, from a closed list. Running out of memory and a library's probing are not on it."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gpuleak.diagnosis.causes import CauseKey
from gpuleak.diagnosis.findings.attribution import (
    how_to_get_lines,
    make_attribution,
    with_processes,
)
from gpuleak.diagnosis.findings.identity import finding_id
from gpuleak.diagnosis.model import MISUSE, Finding, Variant
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.remedies.matching import find_dangers_in_force
from gpuleak.system.log import logger
from gpuleak.system.units import format_bytes
from gpuleak.system.vendors import NVIDIA
from gpuleak.trace.error_classes import had_wrong_argument
from gpuleak.trace.model import Failure


class _MisuseKind(NamedTuple):
    """One kind of wrong call, and the words for it."""

    kind: str
    summary: str
    reason: str
    label: str = "Made by"
    role: str = "allocate"
    leaves_target: bool = False


_BY_SITUATION = {
    "released-before": _MisuseKind(
        "second-release",
        "of something that was already released",
        "Had the address been given out again, this would have released another's memory.",
        "First by",
        "free",
    ),
    "not-exportable": _MisuseKind(
        "wrong-export", "of memory that {0.runtime} IPC cannot share", ""
    ),
    "owner-freed": _MisuseKind(
        "late-open",
        "of a handle whose owner had freed it",
        "A handle is valid only until its owner's free. Have the owner wait for the open.",
        "Freed by",
        "free",
    ),
    "owner-orphaned": _MisuseKind(
        "late-open",
        "of a handle whose owner had died",
        "A handle is valid only while its owner lives. Have the owner wait for the open.",
        "Exported by",
        "export",
    ),
    "inside": _MisuseKind(
        "inner-release",
        "of an address inside a block",
        "Only the block's first address releases it, so the call failed and the block stayed.",
        leaves_target=True,
    ),
    "other-address": _MisuseKind(
        "failed-release",
        "of an address that was not registered",
        "The call failed, and the registration that was made last stayed.",
        leaves_target=True,
    ),
    "still-open": _MisuseKind(
        "failed-release",
        "that failed and released nothing",
        "It was the wrong call or size for that memory, or the memory was still mapped or in use.",
        leaves_target=True,
    ),
}
_UNKNOWN_TARGET = _MisuseKind(
    "failed-release", "that failed and released nothing", "No traced call had made what it named."
)
_WHY_CUDA_CANNOT_EXPORT = {
    "managed-memory": "A managed pointer reports its memory type as DEVICE, but has no IPC handle. "
    "Test CU_POINTER_ATTRIBUTE_IS_MANAGED first, or use cuMemAlloc.",
    "pool-memory": "Pool memory is shared with cuMemPoolExportPointer, and has no IPC handle.",
    "memory-mapping": "Virtual memory is shared with cuMemExportToShareableHandle, and has no IPC "
    "handle. PyTorch's expandable_segments allocates it.",
}


def _classify(view: NodeView, failure: Failure) -> _MisuseKind | None:
    # Some wrong calls succeed, such as an unmap of nothing.
    if failure.result and not had_wrong_argument(failure):
        return None
    is_library = view.stacks[failure.site.stack].is_known_library
    if failure.evidence is None:
        is_release = failure.action == "release" and failure.kind not in ("context", "phase")
        saw_everything = not view.node.gaps and not view.trace.attached
        return _UNKNOWN_TARGET if is_release and not is_library and saw_everything else None
    situation = failure.evidence.situation
    # Libraries try an export and fall back, or release to be sure. That counts if the job fails.
    is_probe = situation in ("not-exportable", "other-address") or not failure.result
    if is_library and is_probe and not view.trace.exit_status:
        return None
    return _BY_SITUATION.get(situation)


class Misuse(NamedTuple):
    """One kind of wrong call from one line, as the finding that it would be on its node alone."""

    key: CauseKey
    wrong: _MisuseKind
    calls: str
    """What was called and how, as it follows "3 calls to"."""
    most_from_a_stack: int
    finding: Finding


def find_misuses(view: NodeView) -> list[Misuse]:
    groups: dict[tuple[CauseKey, _MisuseKind], list[Failure]] = defaultdict(list)
    for failure in view.failures:
        if wrong := _classify(view, failure):
            stack = view.stacks[failure.site.stack]
            memory = failure.evidence.memory if failure.evidence else "device"
            key = CauseKey(wrong.kind, memory, stack.library, stack.component, stack.place)
            groups[key, wrong].append(failure)
        else:
            logger.debug("%s returned %d, which is no misuse", failure.name, failure.result)
    return [_describe(view, key, wrong, failures) for (key, wrong), failures in groups.items()]


def fold_in(misuses: Sequence[Misuse], findings: list[Finding]) -> list[Finding]:
    """Adds the misuses. One that keeps something from being released replaces that pile-up."""
    groups: dict[tuple[CauseKey, _MisuseKind], list[Misuse]] = defaultdict(list)
    for each in sorted(misuses, key=lambda each: each.key.place):
        groups[each.key, each.wrong].append(each)
    joined = []
    for (_, wrong), on_nodes in groups.items():
        joined.append(misuse := _join(on_nodes))
        if wrong.leaves_target and misuse.owner:
            left = misuse.owner.stack
            findings = [
                each
                for each in findings
                if each.holder.stack != left or each.count > misuse.count + 1
            ]
    return findings + joined


def _join(on_nodes: Sequence[Misuse]) -> Finding:
    lead, parts = max(on_nodes, key=lambda e: e.most_from_a_stack), [e.finding for e in on_nodes]
    count, size_bytes = sum(each.count for each in parts), sum(each.size_bytes for each in parts)
    callers = (name for each in parts for name in each.holder.processes)
    owners = (name for each in parts if each.owner for name in each.owner.processes)
    return replace(
        lead.finding,
        size_bytes=size_bytes,
        peak_bytes=size_bytes,
        count=count,
        summary=_summary(lead.calls, count, size_bytes, lead.key.memory),
        holder=with_processes(lead.finding.holder, callers),
        owner=lead.finding.owner and with_processes(lead.finding.owner, owners),
    )


def _summary(calls: str, count: int, size_bytes: int, memory: str) -> str:
    left = f", leaving {format_bytes(size_bytes)} of {memory} memory" if size_bytes else ""
    return f"{count:,} call{'s' * (count > 1)} to {calls}{left}"


def _describe(view: NodeView, key: CauseKey, wrong: _MisuseKind, failures: list[Failure]) -> Misuse:
    example = max(failures, key=lambda each: each.count)
    caller = make_attribution(view, example.site, [each.site for each in failures])
    owner, reason = None, wrong.reason
    if example.evidence:
        earlier = [each.evidence.site for each in failures if each.evidence]
        owner = make_attribution(view, example.evidence.site, earlier, wrong.role)
        reasons = _WHY_CUDA_CANNOT_EXPORT if view.vendor is NVIDIA else {}
        reason = reason or reasons.get(
            example.evidence.kind, f"Only memory from {view.vendor.allocate} has an IPC handle."
        )
    count = sum(each.count for each in failures)
    size_bytes = _bytes_left(view, failures) if wrong.leaves_target else 0
    calls = f"{example.name} {wrong.summary.format(view.vendor)}"
    settings = view.node.processes[example.site.process].settings
    finding = Finding(
        id=finding_id(key),
        kind=key.kind,
        verdict=MISUSE,
        memory=key.memory,
        size_bytes=size_bytes,
        peak_bytes=size_bytes,
        count=count,
        summary=_summary(calls, count, size_bytes, key.memory),
        reason=reason,
        holder=caller,
        owner=owner,
        holds=example.kind,
        labels=(wrong.label, "Called by"),
        variants=(Variant(1, caller.stack, owner.stack if owner else ()),),
        advice=(
            *find_dangers_in_force(caller, settings, view.vendor),
            *how_to_get_lines(view, caller),
        ),
    )
    return Misuse(key, wrong, calls, example.count, finding)


def _bytes_left(view: NodeView, failures: list[Failure]) -> int:
    """The peak bytes of the things that the calls failed to release."""
    targets = {(each.evidence.site, each.evidence.kind) for each in failures if each.evidence}
    holdings = (each for each in view.node.holdings if (each.holder, each.kind) in targets)
    return int(view.series(e for e in holdings if e.memory != "address-space").size_bytes.max())
