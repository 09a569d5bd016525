"""Plain device, managed and pinned host allocations."""

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Block
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import LedgerState, context_of, owner_for


def allocate_device(ledger: LedgerState, call: Call, state: str = "private") -> None:
    ledger.drop_stale(ADDRESSED, call)
    shared_blocks = ledger.processes[call.process].shared_blocks
    extent = (call.handle, call.size_bytes, call.type.granule_bytes)
    block = device_block(shared_blocks, call.device, *extent)
    ledger.acquire(ADDRESSED, owner_for(call, block, context_of(call), state))


def device_block(
    shared_blocks: dict[int, Block],
    device: str | None,
    address: int,
    size_bytes: int,
    granule_bytes: int,
) -> Block:
    """The block that a new allocation lies in."""
    granule, start = divmod(address, granule_bytes)
    is_small = start + size_bytes <= granule_bytes
    block = shared_blocks.get(granule) if is_small else None
    if block is None:
        block = Block("device", device, -(-size_bytes // granule_bytes) * granule_bytes)
        if is_small:
            shared_blocks[granule], block.granule = block, granule
    return block


def allocate_managed(ledger: LedgerState, call: Call) -> None:
    _allocate_exactly(ledger, call, Block("managed", call.device, call.size_bytes))


def allocate_host(ledger: LedgerState, call: Call) -> None:
    _allocate_exactly(ledger, call, Block("host", None, call.size_bytes))


def _allocate_exactly(ledger: LedgerState, call: Call, block: Block) -> None:
    ledger.drop_stale(ADDRESSED, call)
    ledger.acquire(ADDRESSED, owner_for(call, block, context_of(call)))
