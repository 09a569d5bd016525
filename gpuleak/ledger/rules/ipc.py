"""Memory shared by IPC handle. Exporter and importer are matched on the handle alone."""

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Role
from gpuleak.ledger.holdings import Site
from gpuleak.ledger.process import ADDRESSED, EARLIER
from gpuleak.ledger.state import LedgerState, context_of, reference_for


def export(ledger: LedgerState, call: Call) -> None:
    reference = ledger.processes[call.process].containing(call.handle)
    if reference and reference.allocation:
        ledger.export(reference.allocation, call.related, Site(call.process, call.stack))
        reference.allocation.block.may_be_kept |= call.type.may_keep_exports


def name_by_descriptor(ledger: LedgerState, call: Call) -> None:
    """Others can import it now, but the descriptor may as well be for a network adapter."""
    reference = ledger.processes[call.process].containing(call.handle)
    if reference and reference.allocation:
        ledger.name_export(reference.allocation, call.related)


def open_mapping(ledger: LedgerState, call: Call) -> None:
    # The open succeeded, so it came before the free even where the clock says otherwise.
    allocation = ledger.exports.get(call.related)
    process = ledger.processes[call.process]
    earlier = process.get(ADDRESSED, call.handle)
    if earlier and earlier.state.startswith(EARLIER) and earlier.role is Role.HOLDS:
        # Either the census saw this very open, or the open repeats one from before the attach.
        is_repeat = process.attached_ns is not None and call.enter_ns > process.attached_ns
        if is_repeat and allocation is None:
            call = call._replace(size_bytes=0)
        else:
            ledger.drop_stale(ADDRESSED, call)
            if is_repeat:
                again = reference_for(
                    call._replace(stack=0), "device", allocation, scope=earlier.scope
                )
                ledger.acquire(ADDRESSED, again)
    elif earlier and (earlier.role is Role.OWNS or earlier.allocation is not allocation):
        ledger.drop_stale(ADDRESSED, call)
    elif earlier and allocation is None:
        # The driver counts a repeated open, and maps nothing more.
        call = call._replace(size_bytes=0)
    reference = reference_for(call, "device", allocation, state="unowned", scope=context_of(call))
    ledger.acquire(ADDRESSED, reference)
