"""What a process already had when gpuleak attached. It has no stacks and no history."""

from collections.abc import Callable, Collection

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Role
from gpuleak.ledger.holdings import HoldingKey, Site
from gpuleak.ledger.process import ADDRESSED, EARLIER, table_of
from gpuleak.ledger.rules.allocations import allocate_device
from gpuleak.ledger.state import LedgerState, context_of, reference_for


def _is_unknown(ledger: LedgerState, call: Call) -> bool:
    """Whether no call has told of this address. The program goes on during the census."""
    process = ledger.processes[call.process]
    return not process.containing(call.handle) and call.handle not in process.released_in_census


def find_allocation(ledger: LedgerState, call: Call) -> None:
    if _is_unknown(ledger, call):
        allocate_device(ledger, call, EARLIER)


def find_mapping(ledger: LedgerState, call: Call) -> None:
    if _is_unknown(ledger, call):
        size_bytes, granule_bytes = call.size_bytes, call.type.granule_bytes
        if size_bytes > granule_bytes:
            size_bytes += -size_bytes % granule_bytes
        reference = reference_for(
            call._replace(size_bytes=size_bytes), state=EARLIER, scope=context_of(call)
        )
        ledger.acquire(ADDRESSED, reference)
        if reference.kind == "ipc-mapping" and call.size_bytes >= granule_bytes:
            ledger.earlier_imports[reference] = call.size_bytes


def note_release(ledger: LedgerState, call: Call) -> None:
    """Counts releases of what came before the attach, so that a cache that only replaces its
    older entries does not look as if it grew."""
    process = ledger.processes[call.process]
    if process.attached_ns is None:
        process.released_in_census.add(call.handle)
        return
    table = table_of(call.type)
    known = process.get(table, call.handle)
    is_earlier = (
        known.state.startswith(EARLIER) if known else (table, call.handle) not in process.released
    )
    if call.handle and is_earlier:
        kind = known.kind if known else call.type.kind
        key = HoldingKey("displaced", kind, "none", call.device, False, Site(call.process, 0))
        holdings = ledger.graph.holdings
        holdings.adjust(holdings.find(key), 1, known.charged_bytes if known else call.size_bytes)


def mark_ownerless_imports(
    ledger: LedgerState, gpu_users: Collection[str | None], packed_sizes: Callable[[], set[int]]
) -> bool:
    """Marks as stranded each import whose size no allocation on any GPU has.

    Equal sizes prove nothing. Only allocations of a granule or more are sure to be found.
    Returns whether everyone's allocations were known.
    """
    users = [ledger.processes.get(name or "") for name in gpu_users]
    if not users or not all(each and each.has_whole_census and not each.has_left for each in users):
        return False
    live_sizes = packed_sizes() | {
        reference.size_bytes
        for process in ledger.processes.values()
        for _, reference in process.newest_first()
        if reference.role is Role.OWNS
    }
    for reference, size_bytes in list(ledger.earlier_imports.items()):
        if reference.holding is None or size_bytes not in live_sizes:
            del ledger.earlier_imports[reference]
            if reference.holding:
                reference.state = "earlier-stranded"
                ledger.graph.classify(reference)
    return True
