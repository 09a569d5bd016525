"""Plain device, managed and pinned host allocations."""

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Block
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.state import GRANULE_BYTES, Books, context_of, owner_for


def allocate_device(books: Books, call: Call, state: str = "private") -> None:
    books.vacate(ADDRESSED, call)
    shared_blocks = books.processes[call.process].shared_blocks
    granule, start = divmod(call.handle, GRANULE_BYTES)
    is_small = start + call.size_bytes <= GRANULE_BYTES
    block = shared_blocks.get(granule) if is_small else None
    if block is None:
        block = Block("device", call.device, -(-call.size_bytes // GRANULE_BYTES) * GRANULE_BYTES)
        if is_small:
            shared_blocks[granule] = block
    books.acquire(ADDRESSED, owner_for(call, block, context_of(call), state))


def allocate_managed(books: Books, call: Call) -> None:
    _allocate_exactly(books, call, Block("managed", call.device, call.size_bytes))


def allocate_host(books: Books, call: Call) -> None:
    _allocate_exactly(books, call, Block("host", None, call.size_bytes))


def _allocate_exactly(books: Books, call: Call, block: Block) -> None:
    books.vacate(ADDRESSED, call)
    books.acquire(ADDRESSED, owner_for(call, block, context_of(call)))
