"""What the rules for each kind of call work on."""

from collections import OrderedDict
from dataclasses import dataclass, field

from gpuleak.journal.events import Call
from gpuleak.ledger.graph import Allocation, Graph, Reference
from gpuleak.ledger.holdings import Ending, Site
from gpuleak.ledger.process import ProcessState

GRANULE_BYTES = 2 << 20
_MOST_RETIRED_EXPORTS = 16384


@dataclass
class Books:
    graph: Graph = field(default_factory=Graph)
    processes: dict[str, ProcessState] = field(default_factory=dict)
    exports: dict[int, Allocation] = field(default_factory=dict)
    export_keys: dict[Allocation, list[int]] = field(default_factory=dict)
    retired: OrderedDict[Allocation, None] = field(default_factory=OrderedDict)
    """Exports that nothing references. An open that raced with the free may still need one."""

    def process(self, name: str) -> ProcessState:
        state = self.processes.get(name)
        if state is None:
            state = self.processes[name] = ProcessState()
        return state

    def acquire(
        self,
        table: str,
        call: Call,
        memory: str,
        allocation: Allocation | None = None,
        is_owner: bool = False,
    ) -> Reference:
        site = Site(call.process, call.stack)
        reference = Reference(
            call.type.kind, site, call.handle, call.size_bytes, memory, call.device, call.context
        )
        reference.allocation, reference.is_owner = allocation, is_owner
        if allocation:
            self.retired.pop(allocation, None)
        self.processes[call.process].put(table, reference)
        self.graph.add(reference)
        return reference

    def release(self, table: str, reference: Reference, how: str, stack: int) -> None:
        process = self.processes[reference.site.process]
        process.pop(table, reference)
        self.graph.remove(reference, Ending(how, stack, process.shutdown_ns is not None))
        if (allocation := reference.allocation) is None:
            return
        if reference.is_owner and not allocation.block.owned:
            granule = (reference.handle + reference.size_bytes - 1) // GRANULE_BYTES
            if process.shared_blocks.get(granule) is allocation.block:
                del process.shared_blocks[granule]
        if not allocation.owned and not allocation.held and allocation in self.export_keys:
            self._retire(allocation)

    def release_handle(self, table: str, call: Call) -> None:
        """A handle that the ledger never saw made is no error: its call may be untraced."""
        if reference := self.processes[call.process].get(table, call.handle):
            self.release(table, reference, "call", call.stack)

    def export(self, allocation: Allocation, key: int, site: Site) -> None:
        if self.exports.get(key) is not allocation:
            self.exports[key] = allocation
            self.export_keys.setdefault(allocation, []).append(key)
        if allocation.exported is None:
            allocation.exported = site
            self.graph.rebook_owners(allocation)

    def _retire(self, allocation: Allocation) -> None:
        self.retired[allocation] = None
        if len(self.retired) > _MOST_RETIRED_EXPORTS:
            oldest, _ = self.retired.popitem(last=False)
            for key in self.export_keys.pop(oldest):
                if self.exports.get(key) is oldest:
                    del self.exports[key]
