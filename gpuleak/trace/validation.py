"""Checks that a trace's parts refer to each other properly, so that later stages need not."""

from collections.abc import Iterable, Iterator, Sequence

from gpuleak.trace.model import Node, Trace

MOST_MOMENTS = 65_536
MOST_STACK_FRAMES = 8_192

_Links = tuple[str, Iterable[int | None], Sequence[object]]


def find_inconsistency(trace: Trace) -> str | None:
    """The first thing that is wrong with a trace apart from its nodes, in words, or None."""
    if any(len(stack) > MOST_STACK_FRAMES for stack in trace.stacks):
        return f"a stack has more than {MOST_STACK_FRAMES:,} frames"
    return _broken_link(_links(trace))


def find_node_inconsistency(trace: Trace, node: Node) -> str | None:
    if len(node.moments_ns) > MOST_MOMENTS:
        return f"a node has more than {MOST_MOMENTS:,} moments"
    if problem := _broken_link(_node_links(trace, node)):
        return problem
    series = [
        node.moments_ns,
        *([level.moment for level in holding.levels] for holding in node.holdings),
        *([sample.moment for sample in device.samples] for device in node.devices),
    ]
    if any(each != sorted(each) for each in series):
        return "its timeline runs backwards"
    return None if node.moments_ns else "it has no timeline"


def _broken_link(links: Iterable[_Links]) -> str | None:
    for name, indexes, table in links:
        if any(index is not None and index >= len(table) for index in set(indexes)):
            return f"it refers to a {name} that it does not contain"
    return None


def _links(trace: Trace) -> Iterator[_Links]:
    yield "module", (frame.module for frame in trace.frames), trace.modules
    yield "frame", (max(stack, default=None) for stack in trace.stacks), trace.frames


def _node_links(trace: Trace, node: Node) -> Iterator[_Links]:
    sites = [
        site for each in node.holdings for site in (each.holder, each.owner, each.made) if site
    ]
    sites += [failure.site for failure in node.failures]
    sites += [failure.evidence.site for failure in node.failures if failure.evidence]
    yield "process", (site.process for site in sites), node.processes
    yield "stack", (site.stack for site in sites), trace.stacks
    yield "stack", (end.stack for each in node.holdings for end in each.endings), trace.stacks
    yield "module", (index for each in node.processes for index in each.modules), trace.modules
    ends = (each.first_work + len(each.work) - 1 for each in node.processes if each.work)
    yield "moment", ends, node.moments_ns
    yield "moment", (peak.moment for each in node.holdings for peak in each.peaks), node.moments_ns
    yield "device", (each.device for each in node.holdings), node.devices
    yield "device", (at for each in node.processes for at in each.first_context_ns), node.devices
    yield "device", (call.device for each in node.failures for call in each.examples), node.devices
    yield (
        "moment",
        (each.levels[-1].moment for each in node.holdings if each.levels),
        node.moments_ns,
    )
    yield (
        "moment",
        (each.samples[-1].moment for each in node.devices if each.samples),
        node.moments_ns,
    )
