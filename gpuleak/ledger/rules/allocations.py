"""Plain device, managed and pinned host allocations."""

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Block
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import GRANULE_BYTES, LedgerState, context_of, owner_for


def allocate_device(ledger: LedgerState, call: Call, state: str = "private") -> None:
    ledger.drop_stale(ADDRESSED, call)
    shared_blocks = ledger.processes[call.process].shared_blocks
    granule, start = divmod(call.handle, GRANULE_BYTES)
    is_small = start + call.size_bytes <= GRANULE_BYTES
    block = shared_blocks.get(granule) if is_small else None
    if block is None:
        block = Block("device", call.device, -(-call.size_bytes // GRANULE_BYTES) * GRANULE_BYTES)
        if is_small:
            shared_blocks[granule] = block
    ledger.acquire(ADDRESSED, owner_for(call, block, context_of(call), state))


def allocate_managed(ledger: LedgerState, call: Call) -> None:
    _allocate_exactly(ledger, call, Block("managed", call.device, call.size_bytes))


def allocate_host(ledger: LedgerState, call: Call) -> None:
    _allocate_exactly(ledger, call, Block("host", None, call.size_bytes))


def _allocate_exactly(ledger: LedgerState, call: Call, block: Block) -> None:
    ledger.drop_stale(ADDRESSED, call)
    ledger.acquire(ADDRESSED, owner_for(call, block, context_of(call)))
