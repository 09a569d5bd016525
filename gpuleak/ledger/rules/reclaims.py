"""Mappings that gpuleak closed ahead of their holder.

Each lives on in a holding that does not count, so that the trace shows what the job would have
kept.
"""

from gpuleak.journal.events import OWED, Call
from gpuleak.ledger.graph import Reclaimed
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import LedgerState

_OWED = "owed"
"""The table of what was reclaimed, by the key of its handle: its address may be another's."""


def reclaim(ledger: LedgerState, call: Call) -> None:
    process = ledger.processes[call.process]
    mapping = process.get(ADDRESSED, call.handle)
    if mapping is None or mapping.holding is None:
        return
    key, size_bytes = mapping.holding.key, mapping.charged_bytes
    origin = mapping.holding.lives.origin
    ledger.release(ADDRESSED, mapping, "reclaimed", 0)
    # A block goes with its last mapping, in whichever process that is.
    if mapping.allocation and mapping.allocation.block.charged_to:
        size_bytes = 0
    state = "reclaimed-orphaned" if key.state == "orphaned" else "reclaimed"
    key = key._replace(state=state, counted=False)
    holding = ledger.graph.holdings.find(key)
    holding.reclaimed_bytes += size_bytes
    # Its age counts from when it was stranded, however long gpuleak had to wait.
    holding.lives.origin = origin if holding.lives.origin < 0 else holding.lives.origin
    identity = (mapping.kind, mapping.site, call.related, size_bytes)
    owed = Reclaimed(*identity, mapping.memory, mapping.device, scope=mapping.scope, key=key)
    ledger.acquire(_OWED, owed)
    owed.born = holding.lives.backdate(owed.born, origin + mapping.born)
    # The holder has neither closed nor opened anything.
    balance = process.balances[mapping.kind]
    balance.opens -= 1
    balance.closes -= process.shutdown_ns is None
    balance.closes_in_shutdown -= process.shutdown_ns is not None


def close_mapping(ledger: LedgerState, call: Call) -> None:
    if not call.flags & OWED:
        ledger.release_handle(call)
        return
    process = ledger.processes[call.process]
    process.ambiguous_closes += process.get(ADDRESSED, call.handle) is not None
    if owed := process.get(_OWED, call.related):
        ledger.release(_OWED, owed, "call", call.stack)
