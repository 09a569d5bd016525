"""Plain device and managed allocations."""

from gpuleak.journal.events import Call
from gpuleak.ledger.books import GRANULE_BYTES, Books
from gpuleak.ledger.graph import Allocation, Block
from gpuleak.ledger.holdings import Site
from gpuleak.ledger.process import ADDRESSED


def allocate_device(books: Books, call: Call) -> None:
    vacate(books, call)
    shared_blocks = books.processes[call.process].shared_blocks
    first = call.handle // GRANULE_BYTES
    last = (call.handle + max(call.size_bytes, 1) - 1) // GRANULE_BYTES
    block = shared_blocks.get(first) if first == last else None
    if block is None or not block.owned:
        size_bytes = -(-call.size_bytes // GRANULE_BYTES) * GRANULE_BYTES
        block = Block("device", call.device, size_bytes)
        if first == last:
            shared_blocks[last] = block
    own(books, call, block)


def allocate_managed(books: Books, call: Call) -> None:
    vacate(books, call)
    own(books, call, Block("managed", call.device, call.size_bytes))


def free(books: Books, call: Call) -> None:
    books.release_handle(ADDRESSED, call)


def own(books: Books, call: Call, block: Block) -> None:
    allocation = Allocation(block, Site(call.process, call.stack))
    books.acquire(ADDRESSED, call, block.memory, allocation, is_owner=True)


def vacate(books: Books, call: Call) -> None:
    """The driver gave this address out again, so whatever had it is gone, however it went."""
    while stale := books.processes[call.process].get(ADDRESSED, call.handle):
        books.release(ADDRESSED, stale, "unseen", 0)
