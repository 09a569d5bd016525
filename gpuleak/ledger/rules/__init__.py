"""What each successful call does to the ledger, by its kind and action."""

from collections.abc import Callable

from gpuleak.journal.events import Call
from gpuleak.ledger.failures import Evidence
from gpuleak.ledger.rules import (
    allocations,
    census,
    ipc,
    layers,
    objects,
    pools,
    reclaims,
    registrations,
    virtual,
)
from gpuleak.ledger.state import LedgerState

_OBJECTS = (
    "array",
    "event",
    "module",
    "stream",
    "surface",
    "texture",
    "green-context",
    "external-memory",
)
_RELEASED_BY_HANDLE = (
    *_OBJECTS,
    *("device-memory", "host-memory", "pool-memory", "address-range", "descriptor"),
    *("host-registration", "registration", "upper-registration", "suballocation"),
)

RULES: dict[tuple[str, str], Callable[[LedgerState, Call], Evidence | None]] = {
    **{(kind, "release"): LedgerState.release_handle for kind in _RELEASED_BY_HANDLE},
    **{(kind, "acquire"): objects.create for kind in _OBJECTS},
    ("context", "acquire"): objects.create_context,
    ("context", "release"): objects.destroy_context,
    ("device-memory", "acquire"): allocations.allocate_device,
    ("device-memory", "find"): census.find_allocation,
    ("ipc-mapping", "find"): census.find_mapping,
    ("memory-mapping", "find"): census.find_mapping,
    ("managed-memory", "acquire"): allocations.allocate_managed,
    ("host-memory", "acquire"): allocations.allocate_host,
    ("suballocation", "acquire"): layers.suballocate,
    ("ipc-mapping", "export"): ipc.export,
    ("ipc-mapping", "acquire"): ipc.open_mapping,
    ("ipc-mapping", "release"): reclaims.close_mapping,
    ("ipc-mapping", "reclaim"): reclaims.reclaim,
    ("host-registration", "acquire"): registrations.register_host,
    ("registration", "acquire"): registrations.register,
    ("registration", "change"): registrations.register_again,
    ("upper-registration", "acquire"): registrations.register,
    ("registration-scope", "release"): registrations.close_session,
    ("address-range", "acquire"): virtual.reserve,
    ("memory-handle", "acquire"): virtual.create,
    ("memory-handle", "retain"): virtual.retain,
    ("memory-handle", "export"): virtual.export,
    ("memory-handle", "import"): virtual.import_handle,
    ("memory-handle", "release"): virtual.release,
    ("memory-mapping", "acquire"): virtual.map_range,
    ("memory-mapping", "release"): virtual.unmap,
    ("descriptor", "acquire"): virtual.describe_range,
    ("descriptor", "export"): ipc.name_by_descriptor,
    ("multicast", "acquire"): virtual.create_multicast,
    ("multicast-binding", "acquire"): virtual.bind,
    ("multicast-binding", "release"): virtual.unbind,
    ("pool", "acquire"): pools.create,
    ("pool", "change"): pools.trim,
    ("pool", "release"): pools.destroy,
    ("pool-memory", "acquire"): pools.allocate,
    ("pool-import", "acquire"): pools.import_pointer,
    ("graph", "release"): pools.destroy_graph,
    ("executable-graph", "acquire"): pools.instantiate,
    ("executable-graph", "launch"): pools.launch,
    ("executable-graph", "release"): pools.destroy_executable,
}
