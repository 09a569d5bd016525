"""Physical memory and the references that keep it alive."""

import enum
from dataclasses import dataclass, field

from gpuleak.ledger.holdings import Ending, Holding, HoldingKey, Holdings, Site

_IMPORTS = ("ipc-mapping", "memory-handle", "memory-mapping")
_HELD_STATES = {"live": "shared", "freed": "stranded"}


class Grip(enum.Enum):
    OWNS = enum.auto()
    HOLDS = enum.auto()
    """It keeps the memory alive after its owner has let go."""
    PINS = enum.auto()
    """It may or may not, depending on a kernel module. Only NVML can say."""


@dataclass(slots=True, eq=False)
class Block:
    """Physical memory, at the driver's granularity."""

    memory: str
    device: str | None
    size_bytes: int
    owned: dict["Reference", None] = field(default_factory=dict)
    held: dict["Reference", None] = field(default_factory=dict)
    pinned: dict["Reference", None] = field(default_factory=dict)
    keeper: "Reference | None" = None
    """The one reference that is charged for it: the oldest of the strongest kind."""


@dataclass(slots=True, eq=False)
class Allocation:
    """What an owner asked for. Small ones share a block."""

    block: Block
    made: Site
    fate: str = "live"
    """Or "freed", or "orphaned" when its owner died."""
    exported: Site | None = None
    freed: Site | None = None
    last_holder: Site | None = None
    owned: dict["Reference", None] = field(default_factory=dict)
    held: dict["Reference", None] = field(default_factory=dict)
    pinned: dict["Reference", None] = field(default_factory=dict)
    importers: dict["Reference", None] = field(default_factory=dict)
    own_mappings: int = 0
    was_mapped: bool = False

    @property
    def last_seen(self) -> tuple[Site, str]:
        """The owner's most telling stack, and what it did there."""
        if self.freed:
            return self.freed, "free"
        return (self.exported, "export") if self.exported else (self.made, "allocate")


@dataclass(slots=True, eq=False)
class Reference:
    kind: str
    site: Site
    handle: int
    size_bytes: int
    memory: str
    device: str | None
    allocation: Allocation | None = None
    grip: Grip = Grip.HOLDS
    state: str = "open"
    """Its state for as long as nothing about its allocation says otherwise."""
    scope: object = None
    """The context, session or object that takes it along when that goes."""
    offset: int = 0
    """Where it starts in the memory or the multicast object that it refers to."""
    holding: Holding | None = None
    booked_bytes: int = 0
    born: int = 0
    """When it came into its holding, by the clock of that holding's lives."""


def _owners_state(reference: Reference, allocation: Allocation) -> tuple[str, Site]:
    if reference.kind == "memory-handle" and not allocation.own_mappings:
        if allocation.was_mapped:
            return "unmapped", reference.site
        if not allocation.importers:
            return "unused", reference.site
    if allocation.exported is None or reference.state == "retained":
        return reference.state, reference.site
    if allocation.importers:
        return "mapped", next(iter(allocation.importers)).site
    if reference.kind != "device-memory":
        return reference.state, reference.site
    return "closed" if allocation.last_holder else "exported", allocation.exported


def _classify(reference: Reference) -> HoldingKey:
    allocation, kind, holder = reference.allocation, reference.kind, reference.site
    if allocation is None or (reference.grip is Grip.PINS and allocation.fate == "live"):
        return HoldingKey(kind, reference.state, reference.memory, reference.device, False, holder)
    if reference.grip is Grip.OWNS:
        state, holder = _owners_state(reference, allocation)
    else:
        state = _HELD_STATES.get(allocation.fate, allocation.fate)
    counted = state != "shared" and reference.grip is not Grip.PINS
    block, (owner, role) = allocation.block, allocation.last_seen
    made = allocation.made if role == "export" else None
    return HoldingKey(kind, state, block.memory, block.device, counted, holder, owner, role, made)


def _members(whole: Allocation | Block, grip: Grip) -> dict[Reference, None]:
    if grip is Grip.OWNS:
        return whole.owned
    return whole.held if grip is Grip.HOLDS else whole.pinned


@dataclass
class Graph:
    """Keeps the holdings in step with the references."""

    holdings: Holdings = field(default_factory=Holdings)

    def add(self, reference: Reference) -> None:
        if allocation := reference.allocation:
            _members(allocation, reference.grip)[reference] = None
            _members(allocation.block, reference.grip)[reference] = None
            if reference.grip is Grip.HOLDS and reference.kind in _IMPORTS:
                allocation.importers[reference] = None
                allocation.last_holder = reference.site
            elif reference.kind == "memory-mapping":
                allocation.own_mappings += 1
                allocation.was_mapped = True
            self._choose_keeper(allocation.block)
            if reference.state != "retained":
                self.rebook_owners(allocation)
        if reference.holding is None:
            self.book(reference)

    def remove(self, reference: Reference, ending: Ending) -> None:
        if holding := reference.holding:
            holding.endings[ending] = holding.endings.get(ending, 0) + 1
            self.holdings.adjust(holding, -1, -reference.booked_bytes)
            holding.lives.end(reference.born)
            reference.holding = None
        if (allocation := reference.allocation) is None:
            return
        del _members(allocation, reference.grip)[reference]
        del _members(allocation.block, reference.grip)[reference]
        allocation.importers.pop(reference, None)
        is_owner = reference.grip is Grip.OWNS
        allocation.own_mappings -= is_owner and reference.kind == "memory-mapping"
        has_let_go = is_owner and not allocation.owned
        if has_let_go and ending.how == "exit":
            allocation.fate = "orphaned"
        elif has_let_go:
            allocation.fate, allocation.freed = "freed", Site(reference.site.process, ending.stack)
        self._choose_keeper(allocation.block)
        if has_let_go:
            for other in (*allocation.held, *allocation.pinned):
                self.book(other)
        elif reference.kind != "memory-handle" or not is_owner:
            self.rebook_owners(allocation)

    def rebook_owners(self, allocation: Allocation) -> None:
        for reference in allocation.owned:
            self.book(reference)

    def _choose_keeper(self, block: Block) -> None:
        former = block.keeper
        block.keeper = next(iter(block.owned or block.held or block.pinned), None)
        if former is not block.keeper:
            for reference in (former, block.keeper):
                if reference and reference.holding:
                    self.book(reference)

    def book(self, reference: Reference) -> None:
        key = _classify(reference)
        size_bytes = reference.size_bytes
        if key.owner and key.state != "shared" and reference.allocation:
            block = reference.allocation.block
            size_bytes = block.size_bytes if block.keeper is reference else 0
        former = reference.holding
        if former and former.key == key:
            if size_bytes != reference.booked_bytes:
                self.holdings.adjust(former, 0, size_bytes - reference.booked_bytes)
        else:
            if former:
                self.holdings.adjust(former, -1, -reference.booked_bytes)
                former.lives.end(reference.born)
            reference.holding = self.holdings.find(key)
            reference.born = reference.holding.lives.begin()
            self.holdings.adjust(reference.holding, 1, size_bytes)
        reference.booked_bytes = size_bytes
