"""Virtual memory. A block lives while any handle, mapping, descriptor or binding refers to it."""

from gpuleak.journal.events import BY_DESCRIPTOR, ON_HOST, Call
from gpuleak.ledger.failures import Evidence, explain_release
from gpuleak.ledger.graph import Allocation, Block, Grip, Reference
from gpuleak.ledger.holdings import Site
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import Books, owner_for, reference_for

_HANDLES, _DESCRIPTORS, _BINDINGS = "memory-handle", "descriptor", "multicast-binding"


def reserve(books: Books, call: Call) -> None:
    books.vacate(call.type.kind, call)
    books.acquire(call.type.kind, reference_for(call, "address-space"))


def create(books: Books, call: Call) -> None:
    books.vacate(_HANDLES, call)
    memory, device = ("host", None) if call.flags & ON_HOST else ("device", call.device)
    books.acquire(_HANDLES, owner_for(call, Block(memory, device, call.size_bytes)))


def create_multicast(books: Books, call: Call) -> None:
    books.vacate(_HANDLES, call)
    books.acquire(_HANDLES, owner_for(call, Block("none", None, 0)))


def _like(source: Reference | None, call: Call, state: str) -> Reference:
    """A further reference to whatever `source` refers to, with the same grip."""
    if source is None or source.allocation is None:
        return reference_for(call, state="unowned")
    reference = reference_for(call, source.memory, source.allocation, source.grip, state)
    reference.device = source.device
    return reference


def retain(books: Books, call: Call) -> None:
    mapping = books.processes[call.process].containing(call.related)
    books.acquire(_HANDLES, _like(mapping, call, "retained"))


def release(books: Books, call: Call) -> None:
    siblings = books.processes[call.process].references.get((_HANDLES, call.handle))
    if not siblings:
        return
    # Handles are only counted, so which one goes is a guess. A library that retains one to look
    # at it releases it while it is still mapped; the creator usually unmaps first.
    allocation = siblings[0].allocation
    is_unmapped = allocation is not None and allocation.was_mapped and not allocation.own_mappings
    books.release(_HANDLES, siblings[0 if is_unmapped else -1], "call", call.stack)
    _drop_bindings_of(books, call, allocation)


def map_range(books: Books, call: Call) -> None:
    books.vacate(ADDRESSED, call)
    handle = books.processes[call.process].get(_HANDLES, call.related)
    books.acquire(ADDRESSED, _like(handle, call, "private"))


def unmap(books: Books, call: Call) -> Evidence | None:
    """The driver accepts an unmap of nothing, so that too is evidence."""
    process = books.processes[call.process]
    mappings = process.starting_within(call.handle, call.size_bytes)
    for mapping in mappings:
        books.release(ADDRESSED, mapping, "call", call.stack)
        _drop_bindings_of(books, call, mapping.allocation)
    return None if mappings else explain_release(process, call)


def _hold_by_descriptor(
    books: Books, call: Call, number: int, allocation: Allocation | None
) -> Reference:
    call = call._replace(handle=number, type=call.type._replace(kind=_DESCRIPTORS))
    books.vacate(_DESCRIPTORS, call)
    return books.acquire(_DESCRIPTORS, reference_for(call, allocation=allocation))


def export(books: Books, call: Call) -> None:
    handle = books.processes[call.process].get(_HANDLES, call.related)
    allocation = handle.allocation if handle else None
    if allocation and call.context:
        books.export(allocation, call.context, Site(call.process, call.stack))
    if call.flags & BY_DESCRIPTOR:
        _hold_by_descriptor(books, call, call.handle, allocation)


def import_handle(books: Books, call: Call) -> None:
    allocation = books.exports.get(call.context)
    books.acquire(_HANDLES, reference_for(call, allocation=allocation, state="unowned"))
    if call.flags & BY_DESCRIPTOR:
        known = books.processes[call.process].get(_DESCRIPTORS, call.related)
        if known is None or known.allocation is not allocation:
            _hold_by_descriptor(books, call, call.related, allocation)


def describe_range(books: Books, call: Call) -> None:
    target = books.processes[call.process].containing(call.related)
    if call.flags & BY_DESCRIPTOR:
        allocation = target.allocation if target else None
        _hold_by_descriptor(books, call, call.handle, allocation).offset = call.related


def bind(books: Books, call: Call) -> None:
    process = books.processes[call.process]
    multicast = process.get(_HANDLES, call.handle)
    bound = process.get(_HANDLES, call.related) or process.containing(call.related)
    # Without the object it could not be seen to end.
    if multicast and multicast.allocation and bound and bound.allocation:
        binding = reference_for(
            call, bound.memory, bound.allocation, Grip.PINS, scope=multicast.allocation
        )
        binding.offset, binding.device = call.context, bound.allocation.block.device
        books.acquire(_BINDINGS, binding)


def unbind(books: Books, call: Call) -> None:
    for binding in books.processes[call.process].references.get((_BINDINGS, call.handle), [])[:]:
        if binding.device == call.device and 0 <= binding.offset - call.context < call.size_bytes:
            books.release(_BINDINGS, binding, "call", call.stack)


def _drop_bindings_of(books: Books, call: Call, multicast: Allocation | None) -> None:
    if multicast and multicast.block.memory == "none":
        references = (*multicast.owned, *multicast.held)
        if all(each.site.process != call.process for each in references):
            books.release_scope(call, multicast, "session")
