"""Virtual memory. A block lives while any handle, mapping, descriptor or binding refers to it."""

from gpuleak.journal.events import BY_DESCRIPTOR, ON_HOST, Call
from gpuleak.ledger.failures import Evidence, explain_release
from gpuleak.ledger.graph import Allocation, Block, Reference, Role
from gpuleak.ledger.holdings import Site
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import LedgerState, owner_for, reference_for

_HANDLES, _DESCRIPTORS, _BINDINGS = "memory-handle", "descriptor", "multicast-binding"


def reserve(ledger: LedgerState, call: Call) -> None:
    ledger.drop_stale(call.type.kind, call)
    ledger.acquire(call.type.kind, reference_for(call, "address-space"))


def create(ledger: LedgerState, call: Call) -> None:
    ledger.drop_stale(_HANDLES, call)
    memory, device = ("host", None) if call.flags & ON_HOST else ("device", call.device)
    ledger.acquire(_HANDLES, owner_for(call, Block(memory, device, call.size_bytes)))


def create_multicast(ledger: LedgerState, call: Call) -> None:
    ledger.drop_stale(_HANDLES, call)
    ledger.acquire(_HANDLES, owner_for(call, Block("none", None, 0)))


def _like(source: Reference | None, call: Call, state: str) -> Reference:
    """A further reference to whatever `source` refers to, with the same role."""
    if source is None or source.allocation is None:
        return reference_for(call, state="unowned")
    reference = reference_for(call, source.memory, source.allocation, source.role, state)
    reference.device = source.device
    return reference


def retain(ledger: LedgerState, call: Call) -> None:
    mapping = ledger.processes[call.process].containing(call.related)
    ledger.acquire(_HANDLES, _like(mapping, call, "retained"))


def release(ledger: LedgerState, call: Call) -> None:
    siblings = ledger.processes[call.process].references.get((_HANDLES, call.handle))
    if not siblings:
        return
    # Handles are only counted, so which one goes is a guess. A library that retains one to look
    # at it releases it while it is still mapped; the creator usually unmaps first.
    allocation = siblings[0].allocation
    is_unmapped = allocation is not None and allocation.was_mapped and not allocation.own_mappings
    ledger.release(_HANDLES, siblings[0 if is_unmapped else -1], "call", call.stack)
    _drop_bindings_of(ledger, call, allocation)


def map_range(ledger: LedgerState, call: Call) -> None:
    ledger.drop_stale(ADDRESSED, call)
    handle = ledger.processes[call.process].get(_HANDLES, call.related)
    ledger.acquire(ADDRESSED, _like(handle, call, "private"))


def unmap(ledger: LedgerState, call: Call) -> Evidence | None:
    """Ends the mappings in a range. The driver accepts an unmap of nothing, which is evidence."""
    process = ledger.processes[call.process]
    mappings = process.starting_within(call.handle, call.size_bytes)
    for mapping in mappings:
        ledger.release(ADDRESSED, mapping, "call", call.stack)
        _drop_bindings_of(ledger, call, mapping.allocation)
    return None if mappings else explain_release(process, call)


def _hold_by_descriptor(
    ledger: LedgerState, call: Call, number: int, allocation: Allocation | None
) -> Reference:
    call = call._replace(handle=number, type=call.type._replace(kind=_DESCRIPTORS))
    ledger.drop_stale(_DESCRIPTORS, call)
    return ledger.acquire(_DESCRIPTORS, reference_for(call, allocation=allocation))


def export(ledger: LedgerState, call: Call) -> None:
    handle = ledger.processes[call.process].get(_HANDLES, call.related)
    allocation = handle.allocation if handle else None
    if allocation and call.share_key:
        ledger.export(allocation, call.share_key, Site(call.process, call.stack))
    if call.flags & BY_DESCRIPTOR:
        _hold_by_descriptor(ledger, call, call.handle, allocation)


def import_handle(ledger: LedgerState, call: Call) -> None:
    allocation = ledger.exports.get(call.share_key)
    ledger.acquire(_HANDLES, reference_for(call, allocation=allocation, state="unowned"))
    if call.flags & BY_DESCRIPTOR:
        known = ledger.processes[call.process].get(_DESCRIPTORS, call.related)
        if known is None or known.allocation is not allocation:
            _hold_by_descriptor(ledger, call, call.related, allocation)


def describe_range(ledger: LedgerState, call: Call) -> None:
    target = ledger.processes[call.process].containing(call.related)
    if call.flags & BY_DESCRIPTOR:
        allocation = target.allocation if target else None
        _hold_by_descriptor(ledger, call, call.handle, allocation).offset = call.related


def bind(ledger: LedgerState, call: Call) -> None:
    process = ledger.processes[call.process]
    multicast = process.get(_HANDLES, call.handle)
    bound = process.get(_HANDLES, call.related) or process.containing(call.related)
    # Without the object it could not be seen to end.
    if multicast and multicast.allocation and bound and bound.allocation:
        binding = reference_for(
            call, bound.memory, bound.allocation, Role.PINS, scope=multicast.allocation
        )
        binding.offset, binding.device = call.binding_offset, bound.allocation.block.device
        ledger.acquire(_BINDINGS, binding)


def unbind(ledger: LedgerState, call: Call) -> None:
    for binding in ledger.processes[call.process].references.get((_BINDINGS, call.handle), [])[:]:
        if (
            binding.device == call.device
            and 0 <= binding.offset - call.binding_offset < call.size_bytes
        ):
            ledger.release(_BINDINGS, binding, "call", call.stack)


def _drop_bindings_of(ledger: LedgerState, call: Call, multicast: Allocation | None) -> None:
    if multicast and multicast.block.memory == "none":
        references = (*multicast.owned, *multicast.held)
        if all(each.site.process != call.process for each in references):
            ledger.release_scope(call, multicast, "session")
