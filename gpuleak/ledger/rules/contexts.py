"""A context takes everything that was made in it along when it goes."""

from gpuleak.journal.events import Call
from gpuleak.ledger.books import Books

TABLE = "context"


def create(books: Books, call: Call) -> None:
    # Retaining a primary context that exists makes nothing new.
    if not books.processes[call.process].get(TABLE, call.handle):
        books.acquire(TABLE, call._replace(context=call.handle), "none")


def destroy(books: Books, call: Call) -> None:
    process = books.processes[call.process]
    known = {handle for table, handle in process.references if table == TABLE}
    for table, reference in process.newest_first():
        # Without a handle it is a primary context whose making was not seen.
        if reference.context and (
            reference.context == call.handle
            if call.handle
            else reference.context not in known and reference.device == call.device
        ):
            books.release(table, reference, "context", call.stack)
