"""Stream-ordered pools, and graphs, whose memory comes from one more pool on each device."""

from gpuleak.journal.events import MANAGED, ON_HOST, Call
from gpuleak.ledger.graph import Block
from gpuleak.ledger.process import ADDRESSED, Pool
from gpuleak.ledger.rules import objects
from gpuleak.ledger.state import LedgerState, owner_for, reference_for

_RESERVES = "pool-reserve"
_GRAPH_POOL = 0


def _memory_of(call: Call) -> str:
    return "managed" if call.flags & MANAGED else "host" if call.flags & ON_HOST else "device"


def create(ledger: LedgerState, call: Call) -> None:
    ledger.drop_stale("pool", call)
    ledger.acquire("pool", reference_for(call, _memory_of(call)))


def _pool(ledger: LedgerState, call: Call, handle: int) -> Pool:
    process = ledger.processes[call.process]
    if (call.device, handle) not in process.pools:
        made = process.get("pool", handle)
        idle = reference_for(call, made.memory if made else _memory_of(call), state="idle")
        idle.kind, idle.handle, idle.size_bytes = _RESERVES, handle, 0
        process.pools[call.device, handle] = Pool(ledger.acquire(_RESERVES, idle))
    return process.pools[call.device, handle]


def _take(ledger: LedgerState, call: Call, pool: Pool) -> None:
    ledger.drop_stale(ADDRESSED, call)
    block = Block(pool.idle.memory, call.device, call.size_bytes)
    ledger.acquire(ADDRESSED, owner_for(call, block, pool))
    ledger.update_pool(pool, call.size_bytes)


def allocate(ledger: LedgerState, call: Call) -> None:
    pool = _pool(ledger, call, call.related)
    pool.reserved_bytes = call.reserved_bytes
    _take(ledger, call, pool)


def import_pointer(ledger: LedgerState, call: Call) -> None:
    ledger.acquire(ADDRESSED, reference_for(call, state="unowned"))


def trim(ledger: LedgerState, call: Call) -> None:
    for (device, handle), pool in ledger.processes[call.process].pools.items():
        if handle == call.handle and (handle != _GRAPH_POOL or device == call.device):
            pool.reserved_bytes = call.reserved_bytes
            ledger.update_pool(pool, 0)


def destroy(ledger: LedgerState, call: Call) -> None:
    pools = ledger.processes[call.process].pools
    for key in [key for key in pools if key[1] == call.handle]:
        ledger.release(_RESERVES, pools.pop(key).idle, "call", call.stack)
    ledger.release_handle(call)


def record_graph_step(ledger: LedgerState, call: Call) -> None:
    """Keeps a captured call for later: it does nothing until its graph is launched."""
    ledger.processes[call.process].graph_steps.setdefault(call.related, []).append(call)


def destroy_graph(ledger: LedgerState, call: Call) -> None:
    ledger.processes[call.process].graph_steps.pop(call.handle, None)


def instantiate(ledger: LedgerState, call: Call) -> None:
    steps = ledger.processes[call.process].graph_steps
    steps.pop(call.handle, None)
    if call.related in steps:
        steps[call.handle] = list(steps[call.related])
    objects.create(ledger, call)


def launch(ledger: LedgerState, call: Call) -> None:
    made: dict[int, Call] = {}
    for step in ledger.processes[call.process].graph_steps.get(call.handle, ()):
        if step.type.action == "acquire":
            made[step.handle] = step
            if step.device == call.device:
                _pool(ledger, step, _GRAPH_POOL).reserved_bytes = call.reserved_bytes
            ledger.update_pool(_pool(ledger, step, _GRAPH_POOL), 0)
        elif made.pop(step.handle, None) is None:
            ledger.release_handle(step)
    # What outlives a launch keeps whole chunks, which no other graph can use.
    padding_bytes = -sum(step.size_bytes for step in made.values()) % call.type.graph_chunk_bytes
    for number, step in enumerate(made.values(), 1):
        size_bytes = step.size_bytes + padding_bytes * (number == len(made))
        _take(ledger, step._replace(size_bytes=size_bytes), _pool(ledger, step, _GRAPH_POOL))


def destroy_executable(ledger: LedgerState, call: Call) -> None:
    destroy_graph(ledger, call)
    ledger.release_handle(call)
