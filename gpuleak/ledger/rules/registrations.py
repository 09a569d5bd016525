"""Memory that is pinned for a device or an adapter."""

from gpuleak.journal.events import BY_DESCRIPTOR, Call
from gpuleak.ledger.graph import Role
from gpuleak.ledger.process import table_of
from gpuleak.ledger.state import LedgerState, context_of, reference_for


def register_host(ledger: LedgerState, call: Call) -> None:
    ledger.drop_stale(call.type.kind, call)
    reference = reference_for(call._replace(device=None), "host", scope=context_of(call))
    reference.offset = call.handle
    ledger.acquire(call.type.kind, reference)


def register(ledger: LedgerState, call: Call) -> None:
    # A library may give no handle when its registration is switched off.
    if not call.handle:
        return
    process, table = ledger.processes[call.process], table_of(call.type)
    if call.flags & BY_DESCRIPTOR:
        target = process.get("descriptor", call.related)
        address, memory = target.offset if target else 0, "device"
    else:
        target = process.containing(call.related)
        address, memory = call.related, target.memory if target else "host"
    reference = reference_for(call, memory, role=Role.PINS, scope=("session", call.session))
    reference.offset = address
    reference.device = target.device if target and memory != "host" else None
    # The lowest layer decides the lifetime, and it has always registered first.
    if call.type.kind == "upper-registration" and any(
        other != table for _, _, other in process.registrations_over(address)
    ):
        reference.state = "delegated"
    elif target:
        reference.allocation = target.allocation
    ledger.acquire(table, reference)


def register_again(ledger: LedgerState, call: Call) -> None:
    table = table_of(call.type)
    earlier = ledger.processes[call.process].get(table, call.handle)
    if earlier:
        ledger.release(table, earlier, "call", call.stack)
    match earlier and earlier.scope:
        case ("session", int(session)):
            call = call._replace(detail=session)
    register(ledger, call)


def close_session(ledger: LedgerState, call: Call) -> None:
    ledger.release_scope(call, ("session", call.handle), "session")
