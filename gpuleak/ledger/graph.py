"""Physical memory and the references that keep it alive."""

from dataclasses import dataclass, field

from gpuleak.ledger.holdings import Ending, Holding, HoldingKey, Holdings, Site


@dataclass(slots=True, eq=False)
class Block:
    """Physical memory, at the driver's granularity."""

    memory: str
    device: str | None
    size_bytes: int
    owned: dict["Reference", None] = field(default_factory=dict)
    held: dict["Reference", None] = field(default_factory=dict)
    keeper: "Reference | None" = None
    """The one reference that is charged for it: an owner's if there is one, else the oldest."""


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
    context: int
    allocation: Allocation | None = None
    is_owner: bool = False
    holding: Holding | None = None
    booked_bytes: int = 0


def _classify(reference: Reference) -> HoldingKey:
    allocation, holder = reference.allocation, reference.site
    if allocation is None:
        state = "unowned" if reference.kind == "ipc-mapping" else "open"
        return HoldingKey(
            reference.kind, state, reference.memory, reference.device, False, holder, None, None
        )
    if not reference.is_owner:
        state = {"live": "shared", "freed": "stranded"}.get(allocation.fate, allocation.fate)
    elif allocation.exported is None:
        state = "private"
    elif allocation.held:
        state, holder = "mapped", next(iter(allocation.held)).site
    else:
        state, holder = "closed" if allocation.last_holder else "exported", allocation.exported
    block = allocation.block
    counted = state != "shared"
    return HoldingKey(
        reference.kind, state, block.memory, block.device, counted, holder, *allocation.last_seen
    )


@dataclass
class Graph:
    """Keeps the holdings in step with the references."""

    holdings: Holdings = field(default_factory=Holdings)

    def add(self, reference: Reference) -> None:
        if allocation := reference.allocation:
            block = allocation.block
            if reference.is_owner:
                allocation.owned[reference] = block.owned[reference] = None
            else:
                allocation.held[reference] = block.held[reference] = None
                allocation.last_holder = reference.site
            self._choose_keeper(block)
            self.rebook_owners(allocation)
        self._book(reference)

    def remove(self, reference: Reference, ending: Ending) -> None:
        if holding := reference.holding:
            holding.endings[ending] = holding.endings.get(ending, 0) + 1
            self.holdings.adjust(holding, -1, -reference.booked_bytes)
            reference.holding = None
        if (allocation := reference.allocation) is None:
            return
        block = allocation.block
        if not reference.is_owner:
            del allocation.held[reference], block.held[reference]
            self._choose_keeper(block)
            self.rebook_owners(allocation)
            return
        del allocation.owned[reference], block.owned[reference]
        if not allocation.owned:
            if ending.how == "exit":
                allocation.fate = "orphaned"
            else:
                allocation.fate = "freed"
                allocation.freed = Site(reference.site.process, ending.stack)
        self._choose_keeper(block)
        if not allocation.owned:
            for holder in allocation.held:
                self._book(holder)

    def rebook_owners(self, allocation: Allocation) -> None:
        for reference in allocation.owned:
            self._book(reference)

    def _choose_keeper(self, block: Block) -> None:
        former, block.keeper = block.keeper, next(iter(block.owned or block.held), None)
        if former is not block.keeper:
            if former and former.holding:
                self._book(former)
            if block.keeper:
                self._book(block.keeper)

    def _book(self, reference: Reference) -> None:
        key = _classify(reference)
        size_bytes = reference.size_bytes
        if key.counted and reference.allocation:
            block = reference.allocation.block
            size_bytes = block.size_bytes if block.keeper is reference else 0
        former = reference.holding
        if former and former.key == key:
            if size_bytes != reference.booked_bytes:
                self.holdings.adjust(former, 0, size_bytes - reference.booked_bytes)
        else:
            if former:
                self.holdings.adjust(former, -1, -reference.booked_bytes)
            reference.holding = self.holdings.find(key)
            self.holdings.adjust(reference.holding, 1, size_bytes)
        reference.booked_bytes = size_bytes
