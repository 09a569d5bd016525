"""Contexts, and the objects in them whose calls state no size."""

from gpuleak.journal.events import Call
from gpuleak.ledger.state import LedgerState, context_of, reference_for


def create(ledger: LedgerState, call: Call) -> None:
    # Textures and surfaces are numbered in each context, so their numbers repeat across them.
    earlier = ledger.processes[call.process].get(call.type.kind, call.handle)
    if earlier and earlier.scope == context_of(call):
        ledger.release(call.type.kind, earlier, "unseen", 0)
    ledger.acquire(call.type.kind, reference_for(call, scope=context_of(call)))


def create_context(ledger: LedgerState, call: Call) -> None:
    # Retaining a primary context that exists makes nothing new.
    if not ledger.processes[call.process].get("context", call.handle):
        scope = context_of(call._replace(detail=call.handle))
        ledger.acquire("context", reference_for(call, scope=scope))


def destroy_context(ledger: LedgerState, call: Call) -> None:
    process = ledger.processes[call.process]
    known = {handle for table, handle in process.references if table == "context"}
    for table, reference in process.newest_first():
        match reference.scope:
            # Without a handle it is a primary context whose making was not seen.
            case ("context", context, device) if context == call.handle or (
                not call.handle and context not in known and device == call.device
            ):
                ledger.release(table, reference, "context", call.stack)
