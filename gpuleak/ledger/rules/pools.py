"""Stream-ordered pools, and graphs, whose memory comes from one more pool on each device."""

from gpuleak.journal.events import MANAGED, ON_HOST, Call
from gpuleak.ledger.graph import Block
from gpuleak.ledger.process import ADDRESSED, Pool
from gpuleak.ledger.rules import objects
from gpuleak.ledger.state import Books, owner_for, reference_for

_RESERVES = "pool-reserve"
_GRAPH_POOL = 0
_GRAPH_CHUNK_BYTES = 32 << 20


def _memory_of(call: Call) -> str:
    return "managed" if call.flags & MANAGED else "host" if call.flags & ON_HOST else "device"


def create(books: Books, call: Call) -> None:
    books.vacate("pool", call)
    books.acquire("pool", reference_for(call, _memory_of(call)))


def _pool(books: Books, call: Call, handle: int) -> Pool:
    process = books.processes[call.process]
    if (call.device, handle) not in process.pools:
        made = process.get("pool", handle)
        idle = reference_for(call, made.memory if made else _memory_of(call), state="idle")
        idle.kind, idle.handle, idle.size_bytes = _RESERVES, handle, 0
        process.pools[call.device, handle] = Pool(books.acquire(_RESERVES, idle))
    return process.pools[call.device, handle]


def _take(books: Books, call: Call, pool: Pool) -> None:
    books.vacate(ADDRESSED, call)
    block = Block(pool.idle.memory, call.device, call.size_bytes)
    books.acquire(ADDRESSED, owner_for(call, block, pool))
    books.update_pool(pool, call.size_bytes)


def allocate(books: Books, call: Call) -> None:
    pool = _pool(books, call, call.related)
    pool.reserved_bytes = call.context
    _take(books, call, pool)


def import_pointer(books: Books, call: Call) -> None:
    books.acquire(ADDRESSED, reference_for(call, state="unowned"))


def trim(books: Books, call: Call) -> None:
    for (device, handle), pool in books.processes[call.process].pools.items():
        if handle == call.handle and (handle != _GRAPH_POOL or device == call.device):
            pool.reserved_bytes = call.context
            books.update_pool(pool, 0)


def destroy(books: Books, call: Call) -> None:
    pools = books.processes[call.process].pools
    for key in [key for key in pools if key[1] == call.handle]:
        books.release(_RESERVES, pools.pop(key).idle, "call", call.stack)
    books.release_handle(call)


def record_graph_step(books: Books, call: Call) -> None:
    """A captured call does nothing until its graph is launched."""
    books.processes[call.process].graph_steps.setdefault(call.related, []).append(call)


def destroy_graph(books: Books, call: Call) -> None:
    books.processes[call.process].graph_steps.pop(call.handle, None)


def instantiate(books: Books, call: Call) -> None:
    steps = books.processes[call.process].graph_steps
    steps.pop(call.handle, None)
    if call.related in steps:
        steps[call.handle] = list(steps[call.related])
    objects.create(books, call)


def launch(books: Books, call: Call) -> None:
    made: dict[int, Call] = {}
    for step in books.processes[call.process].graph_steps.get(call.handle, ()):
        if step.type.action == "acquire":
            made[step.handle] = step
            if step.device == call.device:
                _pool(books, step, _GRAPH_POOL).reserved_bytes = call.context
            books.update_pool(_pool(books, step, _GRAPH_POOL), 0)
        elif made.pop(step.handle, None) is None:
            books.release_handle(step)
    # What outlives a launch keeps whole chunks, which no other graph can use.
    padding_bytes = -sum(step.size_bytes for step in made.values()) % _GRAPH_CHUNK_BYTES
    for number, step in enumerate(made.values(), 1):
        size_bytes = step.size_bytes + padding_bytes * (number == len(made))
        _take(books, step._replace(size_bytes=size_bytes), _pool(books, step, _GRAPH_POOL))


def destroy_executable(books: Books, call: Call) -> None:
    destroy_graph(books, call)
    books.release_handle(call)
