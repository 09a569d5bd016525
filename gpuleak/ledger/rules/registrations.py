"""Memory that is pinned for a device or an adapter."""

from gpuleak.journal.events import Call
from gpuleak.ledger.books import Books


def register_host(books: Books, call: Call) -> None:
    books.acquire(call.type.kind, call, "host")


def unregister(books: Books, call: Call) -> None:
    books.release_handle(call.type.kind, call)
