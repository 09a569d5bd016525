"""Plain device, managed and pinned host allocations."""

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Block
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import LedgerState, context_of, owner_for


def allocate_device(ledger: LedgerState, call: Call, state: str = "private") -> None:
    ledger.drop_stale(ADDRESSED, call)
    shared_blocks = ledger.processes[call.process].shared_blocks
    granule_bytes = call.type.granule_bytes
    granule, start = divmod(call.handle, granule_bytes)
    is_small = start + call.size_bytes <= granule_bytes
    block = shared_blocks.get(granule) if is_small else None
    if block is None:
        block = Block("device", call.device, -(-call.size_bytes // granule_bytes) * granule_bytes)
        if is_small:
            shared_blocks[granule], block.granule = block, granule
    ledger.acquire(ADDRESSED, owner_for(call, block, context_of(call), state))


def allocate_managed(ledger: LedgerState, call: Call) -> None:
    _allocate_exactly(ledger, call, Block("managed", call.device, call.size_bytes))


def allocate_host(ledger: LedgerState, call: Call) -> None:
    _allocate_exactly(ledger, call, Block("host", None, call.size_bytes))


def _allocate_exactly(ledger: LedgerState, call: Call, block: Block) -> None:
    ledger.drop_stale(ADDRESSED, call)
    ledger.acquire(ADDRESSED, owner_for(call, block, context_of(call)))
