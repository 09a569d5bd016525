"""Learns what a call does to a shape by watching the rules, and adds up its repeats."""

import ctypes
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak.journal.events import CallType
from gpuleak.ledger.holdings import Ending, Holding
from gpuleak.ledger.packed.compiled import MOST_STEPS, UNPACKED, Store, require
from gpuleak.ledger.packed.shapes import Member, Shape, Unpacked
from gpuleak.ledger.state import LedgerState


class Cause(NamedTuple):
    """The call, or the end of a process, that a step is the effect of."""

    process: str
    call: CallType | None
    ending: Ending
    devices: tuple[str, ...] = ()
    """Those whose memory it changes."""


class Step(NamedTuple):
    cause: Cause
    opened: Member | None
    ended: tuple[Member, ...]


@dataclass
class Steps:
    """The shapes, holdings and steps that the store knows by number. Numbers start at 1."""

    store: Store
    processes: dict[str, int]
    shapes: list[Shape] = field(default_factory=lambda: [Shape(None, ())])
    shape_numbers: dict[Shape, int] = field(default_factory=dict)
    holdings: dict[int, Holding] = field(default_factory=dict)
    holding_numbers: dict[Holding, int] = field(default_factory=dict)
    steps: dict[int, Step] = field(default_factory=dict)

    def has_room_for(self, shape_count: int) -> bool:
        return len(self.shapes) + shape_count < UNPACKED

    def forget_if_full(self) -> None:
        """Those that are still needed are learned again."""
        if len(self.steps) >= MOST_STEPS:
            self.steps.clear()
            self.store.forget_steps()

    def learn(self, situation: object, before: Shape, example: Unpacked, cause: Cause) -> int:
        """Tells the store how the example has changed. Returns the step's number."""
        after = example.shape()
        now = iter(after.members)
        changes = [
            (old, next(now) if each.holding else None)
            for old, each in zip((*before.members, None), example.references, strict=False)
        ]
        moves: list[int] = []
        # What ends goes first, as in the graph.
        for at, (old, new) in sorted(enumerate(changes), key=lambda each: bool(each[1][1])):
            if old != new:
                moves += (after.first_position + at, *self._place(old), *self._place(new))
        if after not in self.shape_numbers:
            self.shape_numbers[after] = len(self.shapes)
            self.shapes.append(after)
        number: int = self.store.add_step(
            situation,
            self.shape_numbers[after],
            example.granule_bytes,
            (ctypes.c_uint32 * len(moves))(*moves),
            len(moves) // 5,
        )
        require(number)
        opened = next((new for old, new in changes if not old), None)
        self.steps[number] = Step(cause, opened, tuple(o for o, new in changes if o and not new))
        return number

    def _place(self, member: Member | None) -> tuple[int, int]:
        if member is None:
            return 0, 0
        if (holding := member.holding) not in self.holding_numbers:
            holder = self.processes[holding.key.holder.process]
            owner = self.processes[(holding.key.owner or holding.key.holder).process]
            number = self.store.add_holding(holder, owner * (owner != holder), holding.lives.origin)
            self.holdings[number], self.holding_numbers[holding] = holding, number
        return self.holding_numbers[holding], member.charge

    def settle(self, ledger: LedgerState, names: dict[int, str]) -> dict[str, tuple[int, int]]:
        """Brings the ledger up to date. Returns when each device's memory was changing."""
        changes, cohorts, taken, clocks = self.store.take_report()
        holdings, changing_ns = ledger.graph.holdings, dict[str, tuple[int, int]]()
        for number, *change in changes:
            holdings.adjust_in_bulk(self.holdings[number], *change)
        for number, born, ended, count in cohorts:
            if ended < 0:
                self.holdings[number].lives.count_births(born, count)
            else:
                self.holdings[number].lives.count_deaths(born, ended, count)
        for number, count, first_ns, last_ns in taken:
            step = self.steps[number]
            _count_step(ledger, step, count, last_ns)
            for device in step.cause.devices:
                earlier = changing_ns.get(device, (first_ns, last_ns))
                changing_ns[device] = min(earlier[0], first_ns), max(earlier[1], last_ns)
        for number, total, launch_count in clocks:
            clock = holdings.clock(names[number])
            clock.total, clock.launch_count = total, launch_count
        return changing_ns


def _count_step(ledger: LedgerState, step: Step, count: int, last_ns: int) -> None:
    name, call, ending, _ = step.cause
    process = ledger.processes[name]
    if call:
        process.calls[call].succeeded += count
    if step.opened:
        process.balances[step.opened.kind].opens += count
        process.last_acquire_ns = max(process.last_acquire_ns or 0, last_ns)
    for member in step.ended:
        member.holding.endings[ending] = member.holding.endings.get(ending, 0) + count
        if ending.how != "exit":
            process.count_closes(member.kind, count)
