"""What a trace says of a job whose members were named by hand."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gpuleak.launch.launchers import NAMED_MEMBER
from gpuleak.trace.model import Gap, Node, Trace

_MISSING = "members-missing"
_MOST_LISTED = 8


def with_member_name(node: Node) -> Node:
    """Names a node's processes after its member, if it has just one. Pods' pids are all alike."""
    if len(node.members) != 1 or not node.members[0].startswith(NAMED_MEMBER):
        return node
    name = node.members[0].removeprefix(NAMED_MEMBER)
    name = node.members[0] if name.isdecimal() else name
    return replace(node, processes=[replace(each, name=name) for each in node.processes])


def _names(trace: Trace) -> list[str]:
    return sorted({e.removeprefix(NAMED_MEMBER) for node in trace.nodes for e in node.members})


def has_all_members(trace: Trace) -> bool:
    return trace.has_named_members and len(_names(trace)) >= trace.member_count


def with_members_counted(trace: Trace, left_out: Sequence[Path] = ()) -> Trace:
    """Says which members the trace lacks, in place of what an earlier merge said.

    `left_out` are parts of members that also have a newer one.
    """
    if not trace.has_named_members:
        return trace
    names, messages = _names(trace), []
    if not has_all_members(trace):
        listed = ", ".join(names[:_MOST_LISTED]) + ", ..." * (len(names) > _MOST_LISTED)
        messages.append(
            f"Only {len(names)} of the job's {trace.member_count} members reported ({listed}). "
            "See that each has a --member of its own, and the same --job and shared output."
        )
    if left_out:
        messages.append(
            f"A member was started again, and its earlier run is left out: {left_out[0]}. "
            "`gpuleak report` reads that file. Then remove it."
        )
    first, *others = (
        replace(node, gaps=[each for each in node.gaps if each.code != _MISSING])
        for node in trace.nodes
    )
    first = replace(first, gaps=[*first.gaps, *(Gap(_MISSING, each) for each in messages)])
    return replace(trace, nodes=[first, *others])
