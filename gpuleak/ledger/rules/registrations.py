"""Memory that is pinned for a device or an adapter."""

from gpuleak.journal.events import BY_DESCRIPTOR, Call
from gpuleak.ledger.graph import Grip
from gpuleak.ledger.process import table_of
from gpuleak.ledger.state import Books, context_of, reference_for


def register_host(books: Books, call: Call) -> None:
    books.vacate(call.type.kind, call)
    reference = reference_for(call._replace(device=None), "host", scope=context_of(call))
    reference.offset = call.handle
    books.acquire(call.type.kind, reference)


def register(books: Books, call: Call) -> None:
    # NCCL gives no handle when its registration is switched off.
    if not call.handle:
        return
    process, table = books.processes[call.process], table_of(call.type)
    if call.flags & BY_DESCRIPTOR:
        target = process.get("descriptor", call.related)
        address, memory = target.offset if target else 0, "device"
    else:
        target = process.containing(call.related)
        address, memory = call.related, target.memory if target else "host"
    reference = reference_for(call, memory, grip=Grip.PINS, scope=("session", call.context))
    reference.offset = address
    reference.device = target.device if target and memory != "host" else None
    # The lowest layer decides the lifetime, and it has always registered first.
    if call.type.kind == "upper-registration" and any(
        other != table for _, _, other in process.registrations_over(address)
    ):
        reference.state = "delegated"
    elif target:
        reference.allocation = target.allocation
    books.acquire(table, reference)


def register_again(books: Books, call: Call) -> None:
    table = table_of(call.type)
    earlier = books.processes[call.process].get(table, call.handle)
    if earlier:
        books.release(table, earlier, "call", call.stack)
    match earlier and earlier.scope:
        case ("session", int(session)):
            call = call._replace(context=session)
    register(books, call)


def close_session(books: Books, call: Call) -> None:
    books.release_scope(call, ("session", call.handle), "session")
