"""CUDA IPC. Exporter and importer are matched on the handle, and on nothing else."""

from gpuleak.journal.events import Call
from gpuleak.ledger.books import Books
from gpuleak.ledger.holdings import Site
from gpuleak.ledger.process import ADDRESSED
from gpuleak.ledger.rules.allocations import vacate


def export(books: Books, call: Call) -> None:
    reference = books.processes[call.process].containing(call.handle)
    if reference and reference.allocation:
        books.export(reference.allocation, call.related, Site(call.process, call.stack))


def open_mapping(books: Books, call: Call) -> None:
    # The open succeeded, so it came before the free even where the clock says otherwise.
    allocation = books.exports.get(call.related)
    earlier = books.processes[call.process].get(ADDRESSED, call.handle)
    if earlier and (earlier.is_owner or earlier.allocation is not allocation):
        vacate(books, call)
    elif earlier:
        # The driver counts a repeated open, and maps nothing more.
        call = call._replace(size_bytes=call.size_bytes if allocation else 0)
    books.acquire(ADDRESSED, call, "device", allocation)
