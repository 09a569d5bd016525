"""Physical memory and the references that keep it alive."""

import enum
from dataclasses import dataclass, field

from gpuleak.ledger.holdings import Ending, Holding, HoldingKey, Holdings, Site

_IMPORTS = ("ipc-mapping", "memory-handle", "memory-mapping")
_HELD_STATES = {"live": "shared", "freed": "stranded"}


class Role(enum.Enum):
    """What a reference does for the memory that it refers to."""

    OWNS = enum.auto()
    HOLDS = enum.auto()
    """It keeps the memory alive after its owner has let go."""
    PINS = enum.auto()
    """It may keep the memory alive, depending on a kernel module. Only a sample can say."""


class Charge(enum.IntEnum):
    """Which bytes a reference brings to its holding. As in native/ledger/store.h."""

    NOTHING = 0
    SIZE = 1
    BLOCK = 2


@dataclass(slots=True, eq=False)
class Block:
    """Physical memory, at the driver's granularity."""

    memory: str
    device: str | None
    size_bytes: int
    granule: int = -1
    """Its number in its owner's address space, if small allocations may share it."""
    owned: dict["Reference", None] = field(default_factory=dict)
    held: dict["Reference", None] = field(default_factory=dict)
    pinned: dict["Reference", None] = field(default_factory=dict)
    charged_to: "Reference | None" = None
    """The one reference that is charged for it: the oldest of the strongest kind."""
    may_be_kept: bool = False
    """It was exported through a runtime that may then never free it."""


@dataclass(slots=True, eq=False)
class Allocation:
    """What an owner asked for. Small ones share a block."""

    block: Block
    made: Site
    owner_state: str = "live"
    """It is "live", "freed" by its owner, or "orphaned" by its owner's death."""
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
        """The owner's stack that a report should show, and what the owner did there."""
        if self.freed:
            return self.freed, "free"
        return (self.exported, "export") if self.exported else (self.made, "allocate")


@dataclass(slots=True, eq=False)
class Reference:
    """One thing that a process has open: an allocation, a mapping, a registration or an object."""

    kind: str
    site: Site
    handle: int
    size_bytes: int
    memory: str
    device: str | None
    allocation: Allocation | None = None
    role: Role = Role.HOLDS
    state: str = "open"
    """Its state for as long as nothing about its allocation says otherwise."""
    scope: object = None
    """The context, session or object that takes it along when that goes."""
    parent: "Reference | None" = None
    """The lower layer's reference that it lies in, which is charged for its bytes."""
    offset: int = 0
    """Where it starts in the memory or the multicast object that it refers to."""
    holding: Holding | None = None
    charged_bytes: int = 0
    born: int = 0
    """When it came into its holding, by the clock of that holding's lives."""


@dataclass(slots=True, eq=False)
class Reclaimed(Reference):
    """A mapping that gpuleak closed, until its holder does. It keeps no memory."""

    key: HoldingKey | None = None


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


def _holding_key(reference: Reference) -> HoldingKey:
    allocation, kind, holder = reference.allocation, reference.kind, reference.site
    if allocation is None or (reference.role is Role.PINS and allocation.owner_state == "live"):
        if isinstance(reference, Reclaimed) and reference.key:
            return reference.key
        return HoldingKey(kind, reference.state, reference.memory, reference.device, False, holder)
    if reference.role is Role.OWNS:
        state, holder = _owners_state(reference, allocation)
    else:
        state = _HELD_STATES.get(allocation.owner_state, allocation.owner_state)
    counted = state != "shared" and reference.role is not Role.PINS
    block, (owner, role) = allocation.block, allocation.last_seen
    made = allocation.made if role == "export" else None
    return HoldingKey(kind, state, block.memory, block.device, counted, holder, owner, role, made)


def charge_of(reference: Reference, key: HoldingKey) -> Charge:
    if key.owner and key.state != "shared" and reference.allocation:
        is_charged = reference.allocation.block.charged_to is reference
        return Charge.BLOCK if is_charged else Charge.NOTHING
    return Charge.SIZE


def _members(whole: Allocation | Block, role: Role) -> dict[Reference, None]:
    if role is Role.OWNS:
        return whole.owned
    return whole.held if role is Role.HOLDS else whole.pinned


@dataclass
class Graph:
    """Keeps the holdings in step with the references."""

    holdings: Holdings = field(default_factory=Holdings)

    def link(self, reference: Reference) -> None:
        """Makes a reference known to its allocation and its block."""
        if allocation := reference.allocation:
            _members(allocation, reference.role)[reference] = None
            _members(allocation.block, reference.role)[reference] = None
            if reference.role is Role.HOLDS and reference.kind in _IMPORTS:
                allocation.importers[reference] = None
                allocation.last_holder = reference.site
            elif reference.kind == "memory-mapping":
                allocation.own_mappings += 1
                allocation.was_mapped = True

    def add(self, reference: Reference) -> None:
        if allocation := reference.allocation:
            self.link(reference)
            self._choose_charged(allocation.block)
            if reference.state != "retained":
                self.reclassify_owners(allocation)
        if reference.holding is None:
            self.classify(reference)

    def remove(self, reference: Reference, ending: Ending) -> None:
        if holding := reference.holding:
            holding.endings[ending] = holding.endings.get(ending, 0) + 1
            self.holdings.adjust(holding, -1, -reference.charged_bytes)
            if ending.how == "reclaimed":
                holding.lives.forget(reference.born)
            else:
                holding.lives.end(reference.born)
            reference.holding = None
        if (allocation := reference.allocation) is None:
            return
        del _members(allocation, reference.role)[reference]
        del _members(allocation.block, reference.role)[reference]
        allocation.importers.pop(reference, None)
        is_owner = reference.role is Role.OWNS
        allocation.own_mappings -= is_owner and reference.kind == "memory-mapping"
        has_let_go = is_owner and not allocation.owned
        if has_let_go and ending.how == "exit":
            allocation.owner_state = "orphaned"
        elif has_let_go:
            allocation.owner_state, allocation.freed = (
                "freed",
                Site(reference.site.process, ending.stack),
            )
        self._choose_charged(allocation.block)
        if has_let_go:
            for other in (*allocation.held, *allocation.pinned):
                self.classify(other)
        elif reference.kind != "memory-handle" or not is_owner:
            self.reclassify_owners(allocation)

    def reclassify_owners(self, allocation: Allocation) -> None:
        for reference in allocation.owned:
            self.classify(reference)

    def _choose_charged(self, block: Block) -> None:
        former = block.charged_to
        block.charged_to = next(iter(block.owned or block.held or block.pinned), None)
        if former is not block.charged_to:
            for reference in (former, block.charged_to):
                if reference and reference.holding:
                    self.classify(reference)

    def classify(self, reference: Reference) -> None:
        """Moves a reference, and its bytes, to the holding that now describes it."""
        key = _holding_key(reference)
        charge, size_bytes = charge_of(reference, key), reference.size_bytes
        if charge is not Charge.SIZE and reference.allocation:
            size_bytes = reference.allocation.block.size_bytes if charge else 0
        former = reference.holding
        if former and former.key == key:
            if size_bytes != reference.charged_bytes:
                self.holdings.adjust(former, 0, size_bytes - reference.charged_bytes)
        else:
            if former:
                self.holdings.adjust(former, -1, -reference.charged_bytes)
                former.lives.end(reference.born)
            reference.holding = self.holdings.find(key)
            reference.born = reference.holding.lives.begin()
            self.holdings.adjust(reference.holding, 1, size_bytes)
        reference.charged_bytes = size_bytes
