"""What the rules for each kind of call work on."""

from collections import OrderedDict
from dataclasses import dataclass, field

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Allocation, Block, Graph, Reference, Role
from gpuleak.ledger.holdings import Ending, Holding, HoldingKey, Site
from gpuleak.ledger.process import Pool, ProcessState, table_of
from gpuleak.ledger.samples import OVERHEAD_WEIGHTS

FREED_EXPORT = "freed-export"
_MOST_RETIRED_EXPORTS = 16384
_MOST_KEYS = 1024
"""Of one allocation. Each export of it may have a new one."""


def reference_for(
    call: Call,
    memory: str = "device",
    allocation: Allocation | None = None,
    role: Role = Role.HOLDS,
    state: str = "open",
    scope: object = None,
) -> Reference:
    """A new reference with a call's kind, stack, handle and size."""
    site = Site(call.process, call.stack)
    identity = (call.type.kind, site, call.handle, call.size_bytes)
    return Reference(*identity, memory, call.device, allocation, role, state, scope)


def owner_for(call: Call, block: Block, scope: object = None, state: str = "private") -> Reference:
    """The owner's reference to a new allocation in a block."""
    allocation = Allocation(block, Site(call.process, call.stack))
    return reference_for(call, block.memory, allocation, Role.OWNS, state, scope)


def context_of(call: Call) -> object:
    """The scope of what ends with the call's context."""
    return ("context", call.context, call.device) if call.context else None


@dataclass
class LedgerState:
    """Every process's references, the memory behind them, and the exports that link them."""

    graph: Graph = field(default_factory=Graph)
    processes: dict[str, ProcessState] = field(default_factory=dict)
    exports: dict[int, Allocation] = field(default_factory=dict)
    export_keys: dict[Allocation, list[int]] = field(default_factory=dict)
    retired: OrderedDict[Allocation, None] = field(default_factory=OrderedDict)
    """Exports that nothing references. An open that raced with the free may still need one."""
    unsized_changes: list[tuple[Holding, int]] = field(default_factory=list)
    """Objects made or destroyed whose cost only a sample can show."""
    earlier_imports: dict[Reference, int] = field(default_factory=dict)
    """Imports that a census found, with their exact sizes, for as long as an owner may still have
    them."""
    children: dict[Reference, dict[Reference, str]] = field(default_factory=dict)
    """For each parent, the references inside it and their tables."""

    def process(self, name: str) -> ProcessState:
        state = self.processes.get(name)
        if state is None:
            state = self.processes[name] = ProcessState()
        return state

    def acquire(self, table: str, reference: Reference) -> Reference:
        if reference.allocation:
            self.retired.pop(reference.allocation, None)
        self.processes[reference.site.process].put(table, reference)
        self.graph.add(reference)
        if reference.kind in OVERHEAD_WEIGHTS and reference.holding:
            self.unsized_changes.append((reference.holding, 1))
        return reference

    def release(self, table: str, reference: Reference, how: str, stack: int) -> None:
        """Ends a reference, and those inside it. `how` says by what: a call, an exit, and so on."""
        if self.children:
            self._release_children(reference, stack)
        process = self.processes[reference.site.process]
        if reference.kind in OVERHEAD_WEIGHTS and reference.holding:
            self.unsized_changes.append((reference.holding, -1))
        process.pop(table, reference, how, stack)
        self.graph.remove(reference, Ending(how, stack, process.shutdown_ns is not None))
        if isinstance(reference.scope, Pool) and how != "exit":
            self.update_pool(reference.scope, -reference.size_bytes)
        if (allocation := reference.allocation) is None:
            return
        block = allocation.block
        if (
            reference.role is Role.OWNS
            and not block.owned
            and process.shared_blocks.get(block.granule) is block
        ):
            del process.shared_blocks[block.granule]
        if not allocation.owned and not allocation.held and allocation in self.export_keys:
            self.retire(allocation)
        if block.may_be_kept and not block.owned and not block.held and allocation.freed:
            self._count_freed_export(allocation)

    def _count_freed_export(self, allocation: Allocation) -> None:
        """Adds to a holding that only grows. Only the device can tell whether it is memory."""
        block, holdings = allocation.block, self.graph.holdings
        sites = (allocation.exported or allocation.made, allocation.freed, "free")
        key = HoldingKey(FREED_EXPORT, "gone", block.memory, block.device, False, *sites)
        holdings.adjust(holdings.find(key), 1, block.size_bytes)
        block.may_be_kept = False

    def _release_children(self, reference: Reference, stack: int) -> None:
        for child, table in self.children.pop(reference, {}).items():
            child.parent = None
            self.release(table, child, "session", stack)
        if reference.parent:
            del self.children[reference.parent][reference]

    def release_scope(self, call: Call, scope: object, how: str) -> None:
        for table, reference in self.processes[call.process].newest_first():
            if reference.scope == scope:
                self.release(table, reference, how, call.stack)

    def drop_stale(self, table: str, call: Call) -> None:
        """Ends whatever had a handle that was given out again: it is gone, however it went."""
        while stale := self.processes[call.process].get(table, call.handle):
            self.release(table, stale, "unseen", 0)

    def update_pool(self, pool: Pool, used_change_bytes: int) -> None:
        pool.used_bytes += used_change_bytes
        if pool.idle.holding:
            pool.idle.size_bytes = max(pool.reserved_bytes - pool.used_bytes, 0)
            self.graph.classify(pool.idle)

    def release_handle(self, call: Call) -> None:
        """Ends what a release names. An unknown handle is no error: its call may be untraced."""
        table = table_of(call.type)
        if reference := self.processes[call.process].get(table, call.handle):
            self.release(table, reference, "call", call.stack)

    def count_repeats(self, call: Call) -> None:
        """Counts the other opens or closes that a folded call stands for."""
        process, more = self.processes[call.process], call.repeats - 1
        reference = process.get(table_of(call.type), call.handle)
        if reference is None or (holding := reference.holding) is None:
            return
        balance, in_shutdown = process.balances[reference.kind], process.shutdown_ns is not None
        if call.type.action != "release":
            holding.entered += more
            balance.opens += more
        else:
            ending = Ending("call", call.stack, in_shutdown)
            holding.endings[ending] = holding.endings.get(ending, 0) + more
            process.count_closes(reference.kind, more)

    def name_export(self, allocation: Allocation, key: int) -> None:
        """From now on an open with that key is of this allocation. 0 is no key."""
        if key and self.exports.get(key) is not allocation:
            self.exports[key] = allocation
            keys = self.export_keys.setdefault(allocation, [])
            keys.append(key)
            if len(keys) > _MOST_KEYS and self.exports.get(oldest := keys.pop(0)) is allocation:
                del self.exports[oldest]

    def export(self, allocation: Allocation, key: int, site: Site) -> None:
        self.name_export(allocation, key)
        if allocation.exported is None:
            allocation.exported = site
            self.graph.reclassify_owners(allocation)

    def retire(self, allocation: Allocation) -> None:
        self.retired[allocation] = None
        if len(self.retired) > _MOST_RETIRED_EXPORTS:
            oldest, _ = self.retired.popitem(last=False)
            for key in self.export_keys.pop(oldest):
                if self.exports.get(key) is oldest:
                    del self.exports[key]
