"""One process's references, by the handles that it knows them by, and its milestones."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, field

from gpuleak.journal.events import CallType
from gpuleak.ledger.graph import Block, Reference

ADDRESSED = "address"
"""The table of everything that has a device address and can be pointed into."""


@dataclass(slots=True)
class CallCount:
    succeeded: int = 0
    failed: int = 0
    in_shutdown: int = 0
    """How many of those that succeeded came after shutdown began."""


@dataclass
class ProcessState:
    references: dict[tuple[str, int], list[Reference]] = field(default_factory=dict)
    addresses: list[int] = field(default_factory=list)
    shared_blocks: dict[int, Block] = field(default_factory=dict)
    """Blocks with room for more allocations, by the number of their last granule."""
    calls: dict[CallType, CallCount] = field(default_factory=dict)
    first_context_ns: dict[str, int] = field(default_factory=dict)
    work_start_ns: int | None = None
    shutdown_ns: int | None = None
    last_acquire_ns: int | None = None
    exit_ns: int | None = None
    end_ns: int | None = None

    def put(self, table: str, reference: Reference) -> None:
        siblings = self.references.setdefault((table, reference.handle), [])
        if table == ADDRESSED and not siblings:
            bisect.insort(self.addresses, reference.handle)
        siblings.append(reference)

    def get(self, table: str, handle: int) -> Reference | None:
        """The newest reference under a handle. Repeated opens share one."""
        siblings = self.references.get((table, handle))
        return siblings[-1] if siblings else None

    def pop(self, table: str, reference: Reference) -> None:
        siblings = self.references[table, reference.handle]
        if siblings[-1] is reference:
            siblings.pop()
        else:
            siblings.remove(reference)
        if not siblings:
            del self.references[table, reference.handle]
            if table == ADDRESSED:
                del self.addresses[bisect.bisect_left(self.addresses, reference.handle)]

    def containing(self, address: int) -> Reference | None:
        index = bisect.bisect_right(self.addresses, address) - 1
        reference = self.get(ADDRESSED, self.addresses[index]) if index >= 0 else None
        return (
            reference if reference and address - reference.handle < reference.size_bytes else None
        )

    def newest_first(self) -> Iterator[tuple[str, Reference]]:
        """A copy, so that references can be popped on the way."""
        for (table, _), siblings in reversed(list(self.references.items())):
            for reference in siblings[::-1]:
                yield table, reference
