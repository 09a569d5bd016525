"""What each successful call does to the books, by its kind and action."""

from collections.abc import Callable

from gpuleak.journal.events import Call
from gpuleak.ledger.books import Books
from gpuleak.ledger.rules import allocations, contexts, ipc, registrations

RULES: dict[tuple[str, str], Callable[[Books, Call], None]] = {
    ("device-memory", "acquire"): allocations.allocate_device,
    ("managed-memory", "acquire"): allocations.allocate_managed,
    ("device-memory", "release"): allocations.free,
    ("ipc-mapping", "export"): ipc.export,
    ("ipc-mapping", "acquire"): ipc.open_mapping,
    ("ipc-mapping", "release"): allocations.free,
    ("host-registration", "acquire"): registrations.register_host,
    ("host-registration", "release"): registrations.unregister,
    ("context", "acquire"): contexts.create,
    ("context", "release"): contexts.destroy,
}
