"""Joins traces of different nodes into one. Nothing is matched across nodes but names."""

from collections.abc import Iterable

from msgspec.structs import replace

from gpuleak.trace.model import Failure, Frame, Holding, Module, Node, Site, Trace
from gpuleak.trace.tables import intern
from gpuleak.trace.thinning import thinned


def merge_traces(traces: Iterable[Trace], expected_nodes: int) -> Trace:
    """Joins one or more traces, and thins each node to suit `expected_nodes`.

    It takes them one at a time. The first gives the command.
    """
    modules: dict[Module, int] = {}
    frames: dict[Frame, int] = {}
    stacks: dict[tuple[int, ...], int] = {(): 0}
    nodes: dict[tuple[str, str, int], tuple[Node, int | None]] = {}
    first = None
    for trace in traces:
        first = replace(
            first or trace,
            nodes=[],
            job=(first and first.job) or trace.job,
            simulated=trace.simulated or bool(first and first.simulated),
            attached=trace.attached or bool(first and first.attached),
            member_count=max(trace.member_count, first.member_count if first else 0),
        )
        new_modules = [intern(modules, each) for each in trace.modules]
        new_frames = [
            intern(frames, e if e.module is None else replace(e, module=new_modules[e.module]))
            for e in trace.frames
        ]
        new_stacks = [intern(stacks, tuple(new_frames[at] for at in e)) for e in trace.stacks]
        for node in trace.nodes:
            # The same node may come twice: as it was a minute ago, and as it ended.
            earlier, _ = nodes.get(identity_of(node), (None, None))
            if earlier is None or _progress(node) > _progress(earlier):
                renumbered = _renumbered(thinned(node, expected_nodes), new_modules, new_stacks)
                nodes[identity_of(node)] = renumbered, trace.exit_status
    if first is None:
        raise ValueError("nothing to merge")
    statuses = [status for _, status in nodes.values() if status is not None]
    return replace(
        first,
        exit_status=next(filter(None, statuses), 0 if statuses else None),
        modules=list(modules),
        frames=list(frames),
        stacks=[list(each) for each in stacks],
        nodes=sorted((node for node, _ in nodes.values()), key=_lowest_rank),
    )


def identity_of(node: Node) -> tuple[str, str, int]:
    """What two copies of one node's recording have in common."""
    return node.host, node.boot_id, node.start_unix_ns


def _progress(node: Node) -> tuple[bool, int]:
    return all(gap.code != "unfinished" for gap in node.gaps), node.moments_ns[-1]


def _lowest_rank(node: Node) -> tuple[int, str]:
    ranks = (each.rank for each in node.processes if each.rank is not None)
    return min(ranks, default=2**31), node.host


def _renumbered(node: Node, modules: list[int], stacks: list[int]) -> Node:
    def site(old: Site) -> Site:
        return Site(old.process, stacks[old.stack])

    def holding(old: Holding) -> Holding:
        return replace(
            old,
            holder=site(old.holder),
            owner=old.owner and site(old.owner),
            made=old.made and site(old.made),
            endings=[replace(each, stack=stacks[each.stack]) for each in old.endings],
        )

    def failure(old: Failure) -> Failure:
        evidence = old.evidence and replace(old.evidence, site=site(old.evidence.site))
        return replace(old, site=site(old.site), evidence=evidence)

    return replace(
        node,
        processes=[replace(e, modules=[modules[at] for at in e.modules]) for e in node.processes],
        holdings=list(map(holding, node.holdings)),
        failures=list(map(failure, node.failures)),
    )
