"""Contexts, and the objects in them whose calls state no size."""

from gpuleak.journal.events import Call
from gpuleak.ledger.state import Books, context_of, reference_for


def create(books: Books, call: Call) -> None:
    # Textures and surfaces are numbered in each context, so their numbers repeat across them.
    earlier = books.processes[call.process].get(call.type.kind, call.handle)
    if earlier and earlier.scope == context_of(call):
        books.release(call.type.kind, earlier, "unseen", 0)
    books.acquire(call.type.kind, reference_for(call, scope=context_of(call)))


def create_context(books: Books, call: Call) -> None:
    # Retaining a primary context that exists makes nothing new.
    if not books.processes[call.process].get("context", call.handle):
        scope = context_of(call._replace(context=call.handle))
        books.acquire("context", reference_for(call, scope=scope))


def destroy_context(books: Books, call: Call) -> None:
    process = books.processes[call.process]
    known = {handle for table, handle in process.references if table == "context"}
    for table, reference in process.newest_first():
        match reference.scope:
            # Without a handle it is a primary context whose making was not seen.
            case ("context", context, device) if context == call.handle or (
                not call.handle and context not in known and device == call.device
            ):
                books.release(table, reference, "context", call.stack)
