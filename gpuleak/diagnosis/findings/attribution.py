"""The holder or owner that a finding names."""

import os
import shlex
from collections.abc import Iterable

from msgspec.structs import replace

from gpuleak.diagnosis.model import Attribution, ProcessName, StackFrame, in_rank_order
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.libraries import real_name_and_version
from gpuleak.trace.model import Site


def make_attribution(
    view: NodeView,
    example: Site,
    everyone: Iterable[Site],
    role: str | None = None,
    caller: StackFrame | None = None,
    pool: str = "",
) -> Attribution:
    """Describes a holder or an owner by the stack of `example` and the processes of `everyone`.

    `caller` is the frame to name, where the innermost is a helper that healthy paths use too.
    """
    stack = view.stacks[example.stack]
    name = pool or stack.library
    library, version = real_name_and_version(name, view.library_version(example.process, name))
    return Attribution(
        library=library,
        version=version,
        component=stack.component,
        processes=in_rank_order({view.name(site.process) for site in everyone}),
        stack=stack.frames,
        site=caller or stack.site,
        through=None if caller else stack.through,
        role=role,
    )


def with_processes(attribution: Attribution, names: Iterable[ProcessName]) -> Attribution:
    return replace(attribution, processes=in_rank_order(set(names)))


def how_to_get_lines(view: NodeView, attribution: Attribution) -> tuple[str, ...]:
    """Advice on getting line numbers, if the frame that is named has none."""
    site = attribution.site
    if site is None or site.line or not site.module:
        return ()
    name = os.path.basename(site.module)
    if any(each.was_unreadable and each.path == site.module for each in view.trace.modules):
        return (f"{name} was changed or removed while it ran. Keep it in place to get lines.",)
    offsets = [f"{each.offset or 0:#x}" for each in attribution.stack if each.module == site.module]
    return (
        f"{name} has no line numbers. Build it with -g and do not strip it, or give an unstripped "
        f"copy to: addr2line -fie {shlex.quote(name)} {' '.join(offsets[:8])}",
    )
