"""What a buffer or an event is like, apart from its handles, sizes and ages.

The rules treat all of one shape alike, so a call's effect on one tells its effect on the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gpuleak.ledger.graph import Allocation, Charge, Reference, Role, charge_of
from gpuleak.ledger.holdings import Holding, Site
from gpuleak.ledger.packed.compiled import Node
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.rules.allocations import device_block
from gpuleak.ledger.state import LedgerState

EVENTS = "event"


class Member(NamedTuple):
    """One reference of a shape."""

    kind: str
    site: Site
    memory: str
    device: str | None
    role: Role
    state: str
    scope: object
    holding: Holding
    charge: Charge

    def reference(self, handle: int, size_bytes: int, allocation: Allocation | None) -> Reference:
        place = (self.kind, self.site, handle, size_bytes, self.memory, self.device)
        return Reference(*place, allocation, self.role, self.state, self.scope)


class Origin(NamedTuple):
    """The allocation of a shape."""

    device: str | None
    granule_bytes: int
    made: Site
    owner_state: str
    exported: Site | None
    freed: Site | None
    last_holder: Site | None


class Shape(NamedTuple):
    origin: Origin | None
    members: tuple[Member, ...]

    @property
    def first_position(self) -> int:
        """That of its first reference in its ring."""
        return int(self.origin is not None)


class Unpacked(NamedTuple):
    """A buffer or an event as the ledger's own objects."""

    allocation: Allocation | None
    references: list[Reference]
    granule_bytes: int

    def shape(self) -> Shape:
        members = tuple(
            Member(e.kind, e.site, e.memory, e.device, e.role, e.state, e.scope, e.holding, charge)
            for e in self.references
            if e.holding
            for charge in [charge_of(e, e.holding.key)]
        )
        if (each := self.allocation) is None:
            return Shape(None, members)
        history = (each.made, each.owner_state, each.exported, each.freed, each.last_holder)
        return Shape(Origin(each.block.device, self.granule_bytes, *history), members)


def unpack(ledger: LedgerState, shape: Shape, nodes: Sequence[Node]) -> Unpacked:
    """Gives the ledger a ring's references. Their holdings count them already."""
    allocation, origin, references = None, shape.origin, []
    if origin:
        # Only an owner's address can bring another allocation into the block.
        has_owner = bool(shape.members) and shape.members[0].role is Role.OWNS
        shared_blocks = ledger.processes[origin.made.process].shared_blocks if has_owner else {}
        address, size_bytes = (nodes[1].handle, nodes[1].size) if has_owner else (0, nodes[0].size)
        block = device_block(
            shared_blocks, origin.device, address, size_bytes, origin.granule_bytes
        )
        allocation = Allocation(block, *origin[2:])
        ledger.name_export(allocation, nodes[0].handle)
        if nodes[0].handle and not shape.members:
            ledger.retire(allocation)
    for member, node in zip(shape.members, nodes[shape.first_position :], strict=True):
        reference = member.reference(node.handle, node.size, allocation)
        reference.holding, reference.born = member.holding, node.born
        reference.charged_bytes = (0, node.size, nodes[0].size)[member.charge]
        ledger.processes[member.site.process].index(ADDRESSED if origin else EVENTS, reference)
        ledger.graph.link(reference)
        references.append(reference)
    if allocation and origin and references:
        allocation.last_holder, allocation.block.charged_to = origin.last_holder, references[0]
    return Unpacked(allocation, references, origin.granule_bytes if origin else 1)
