"""The part of a trace that is asked about."""

import difflib
import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from gpuleak.errors import GpuleakError
from gpuleak.system.units import format_date, format_ranges, parse_date, parse_seconds
from gpuleak.trace.model import ACCOUNTED, Holding, Node, Trace

FEWEST_ITERATIONS = 4


class Selection(NamedTuple):
    """The window of time, the ranks and the devices that are asked about.

    `start` and `end` are times such as "90s", dates with a time, or marks such as "step:10".
    """

    start: str | None = None
    end: str | None = None
    ranks: frozenset[int] = frozenset()
    devices: frozenset[str] = frozenset()
    """The devices, by position in the report's list for each node or by the start of a UUID."""

    def describe(self) -> str:
        parts = (
            self.start and f"from {self.start}",
            self.end and f"to {self.end}",
            self.ranks and f"rank(s) {format_ranges(self.ranks)}",
            self.devices and f"device(s) {', '.join(sorted(self.devices))}",
        )
        return ", ".join(part for part in parts if isinstance(part, str))

    def has_device(self, node: Node, index: int | None) -> bool:
        if not self.devices:
            return True
        return index is not None and any(
            _is_name_of_device(each, node, index) for each in self.devices
        )

    def has_process(self, node: Node, index: int) -> bool:
        return not self.ranks or node.processes[index].rank in self.ranks

    def has_holding(self, node: Node, holding: Holding) -> bool:
        if holding.state == ACCOUNTED:
            return False
        if not self.ranks:
            return self.has_device(node, holding.device)
        sites = (site for site in (holding.holder, holding.owner) if site)
        return self.has_device(node, holding.device) and any(
            self.has_process(node, site.process) for site in sites
        )

    def require_in(self, trace: Trace) -> None:
        """Raises GpuleakError if the trace lacks what is selected.

        An empty selection would read as "no leak".
        """
        processes = (each for node in trace.nodes for each in node.processes)
        ranks = {e.rank for e in processes if e.rank is not None} if self.ranks else set()
        if missing := self.ranks - ranks:
            known = (
                f"It has rank(s) {format_ranges(ranks)}." if ranks else "Its processes have none."
            )
            raise GpuleakError(f"The trace has no rank {format_ranges(missing)}. {known}")
        for name in self.devices:
            if not any(
                _is_name_of_device(name, n, at) for n in trace.nodes for at in range(len(n.devices))
            ):
                uuids = [each.uuid for node in islice(trace.nodes, 1) for each in node.devices]
                known = ", ".join(f"{at} ({uuid})" for at, uuid in enumerate(uuids)) or "none"
                raise GpuleakError(f"The trace has no device {name}. It has: {known}.")
        windows = map(self.window_ns, trace.nodes)
        if (self.start or self.end) and all(start >= end for start, end in windows):
            length = max((node.moments_ns[-1] for node in trace.nodes), default=0) / 1e9
            began = min((node.start_unix_s for node in trace.nodes), default=0)
            since = f" It began at {format_date(began)}." * bool(began)
            raise GpuleakError(
                f"Nothing lies {self.describe()}. The trace is {length:.1f} s long.{since}"
            )

    def window_ns(self, node: Node) -> tuple[int, int]:
        last_ns = node.moments_ns[-1]
        return _time_of_position(self.start, node) if self.start else 0, min(
            _time_of_position(self.end, node), last_ns
        ) if self.end else last_ns


EVERYTHING = Selection()


def _is_name_of_device(name: str, node: Node, index: int) -> bool:
    uuid = node.devices[index].uuid
    return name == str(index) or (
        len(name) > 3 and (uuid.startswith(name) or re.sub(r"^\w+[-:]", "", uuid).startswith(name))
    )


def busiest_mark(holdings: Iterable[Holding]) -> Holding | None:
    """The mark that was set most often.

    Of equals it is the first, which starts the iteration. A mark's holding has its name as its
    state.
    """
    marks = (each for each in holdings if each.kind == "mark" and each.levels)
    return max(marks, key=lambda each: each.peak_count, default=None)


def iteration_mark(node: Node) -> Holding | None:
    """The mark that counts iterations, if one was set often enough."""
    mark = busiest_mark(node.holdings)
    return mark if mark and mark.peak_count >= FEWEST_ITERATIONS else None


def time_of_mark(node: Node, mark: Holding, number: int) -> int:
    """When a mark was set for the `number`th time, in nanoseconds."""
    moment = next((each.moment for each in mark.levels if each.count >= number), -1)
    return node.moments_ns[moment]


def _time_of_position(position: str, node: Node) -> int:
    if (seconds := parse_seconds(position)) is not None:
        return round(seconds * 1e9)
    if (unix_s := parse_date(position)) is not None:
        return max(round((unix_s - node.start_unix_s) * 1e9), 0)
    name, _, number = position.rpartition(":")
    if not (name and number.isdecimal() and len(number) < 16):
        name, number = position, "1"
    mark = busiest_mark(each for each in node.holdings if each.state == name)
    if mark is None and re.match(r"\d{4}-", position):
        raise GpuleakError(f"{position} is not a date. Write it like 2026-03-01T14:00, in UTC.")
    if mark is None:
        names = sorted({each.state for each in node.holdings if each.kind == "mark"})
        nearest = difflib.get_close_matches(name, names, 1, 0)
        hint = (
            f"or {nearest[0]}:10 for a mark's tenth time"
            if nearest
            else "since the trace has no marks"
        )
        raise GpuleakError(f"{position} is neither a time nor a mark. Write 1.5s or 2min, {hint}.")
    if int(number) > mark.peak_count:
        raise GpuleakError(
            f"The mark {name} was set only {mark.peak_count} times. Name a smaller number."
        )
    return time_of_mark(node, mark, int(number))
