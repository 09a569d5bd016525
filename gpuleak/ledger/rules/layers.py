"""Memory that an upper layer hands out from what a lower one allocated, as a pool does."""

from gpuleak.journal.events import Call
from gpuleak.ledger.state import LedgerState, reference_for


def suballocate(ledger: LedgerState, call: Call) -> None:
    """Its bytes count in its parent and not again here, and it ends when its parent does."""
    table = call.type.kind
    ledger.drop_stale(table, call)
    parent = ledger.processes[call.process].containing(call.handle)
    reference = reference_for(call, parent.memory if parent else "device", state="inside")
    if parent:
        reference.parent, reference.device = parent, parent.device
        ledger.children.setdefault(parent, {})[reference] = table
    ledger.acquire(table, reference)
