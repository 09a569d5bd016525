"""Random histories of several processes, against a model that recomputes everything each time."""

from dataclasses import dataclass
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule
from support.commands import MIB
from support.synthetic import ROWS

from gpuleak.journal.events import BY_DESCRIPTOR, Call, CallType, ProcessEnd
from gpuleak.journal.node import NodeJournals
from gpuleak.ledger.ledger import Ledger
from gpuleak.workflows.reducing import checkpoint

GRANULE = 2 * MIB
TYPES = {
    name: CallType(name, *(word.replace("_", "-") for word in rest), GRANULE, 32 * MIB)
    for name, *rest in ROWS
}
slots, picks = st.integers(0, 2), st.integers(0, 1000)


def call(name, process, handle=0, size=0, related=0, context=1, result=0, flags=0, time_ns=1):
    times = (time_ns, time_ns)
    return Call(
        time_ns,
        process,
        TYPES[name],
        result,
        flags,
        "gpu",
        1,
        *times,
        handle,
        size,
        related,
        context,
    )


@dataclass(eq=False)
class Memory:
    size: int


@dataclass(eq=False)
class Link:
    """One reference, as the model sees it."""

    process: str
    kind: str
    handle: int
    memory: Memory
    owns: bool = False
    key: int = 0
    size: int = 0


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.ledger, self.links, self.serial = Ledger(), [], count(1)
        self.processes = ["a", "b", "c"]

    def call(self, name, process, *arguments, **keywords):
        self.ledger.apply([call(name, process, *arguments, time_ns=next(self.serial), **keywords)])

    def choose(self, pick, kinds, condition=lambda link: True):
        found = [link for link in self.links if link.kind in kinds.split() and condition(link)]
        return found[pick % len(found)] if found else None

    def lowest_free(self, process, kinds, step):
        """The driver reuses addresses, handles and descriptors at once."""
        own = (
            link for link in self.links if link.process == process and link.kind in kinds.split()
        )
        taken = {link.handle // step for link in own}
        return next(number for number in count(1) if number not in taken) * step

    def address(self, process):
        return self.lowest_free(process, "buffer import mapping", 16 * MIB)

    @rule(slot=slots, size=st.sampled_from([512, 4096, 2 * MIB, 3 * MIB + 1, 8 * MIB]), pick=picks)
    def allocate(self, slot, size, pick):
        process = self.processes[slot]
        beside = self.choose(pick, "buffer", lambda e: e.process == process and e.size <= 4096)
        if beside and size <= 4096:
            used = [e.handle for e in self.links if e.memory is beside.memory and e.owns]
            address, memory = max(used) + 4096, beside.memory
        else:
            address, memory = self.address(process), Memory(-(-size // GRANULE) * GRANULE)
        self.links.append(Link(process, "buffer", address, memory, True, next(self.serial), size))
        self.call("cuMemAlloc_v2", process, address, size)

    @rule(slot=slots, pick=picks)
    def share(self, slot, pick):
        process = self.processes[slot]
        if source := self.choose(pick, "buffer", lambda link: link.process != process):
            again = self.choose(0, "import", lambda e: (e.process, e.key) == (process, source.key))
            address = again.handle if again else self.address(process)
            self.links.append(Link(process, "import", address, source.memory, key=source.key))
            self.call(
                "cuIpcGetMemHandle", source.process, source.handle + pick % 512, related=source.key
            )
            self.call("cuIpcOpenMemHandle_v2", process, address, source.size, source.key)

    @rule(slot=slots, size=st.sampled_from([2 * MIB, 6 * MIB]))
    def create(self, slot, size):
        process = self.processes[slot]
        handle = self.new_handle(process)
        self.links.append(Link(process, "handle", handle, Memory(size), True, handle))
        self.call("cuMemCreate", process, handle, size)

    def new_handle(self, process):
        taken = {
            link.key
            for link in self.links
            if link.process == process and link.kind in ("handle", "mapping")
        }
        return next(number for number in count(1) if number not in taken)

    @rule(pick=picks)
    def map(self, pick):
        if source := self.choose(pick, "handle"):
            address = self.address(source.process)
            self.links.append(
                Link(source.process, "mapping", address, source.memory, source.owns, source.key)
            )
            self.call("cuMemMap", source.process, address, source.memory.size, source.handle)

    @rule(pick=picks)
    def retain(self, pick):
        if source := self.choose(pick, "mapping"):
            self.links.append(
                Link(source.process, "handle", source.key, source.memory, source.owns, source.key)
            )
            self.call(
                "cuMemRetainAllocationHandle",
                source.process,
                source.key,
                related=source.handle + 64,
            )

    @rule(pick=picks)
    def export(self, pick):
        if source := self.choose(pick, "handle", lambda link: link.owns):
            number, key = self.lowest_free(source.process, "descriptor", 1), next(self.serial)
            self.links.append(Link(source.process, "descriptor", number, source.memory, key=key))
            arguments = {"related": source.handle, "context": key, "flags": BY_DESCRIPTOR}
            self.call("cuMemExportToShareableHandle", source.process, number, **arguments)

    @rule(slot=slots, pick=picks)
    def import_descriptor(self, slot, pick):
        process = self.processes[slot]
        if source := self.choose(pick, "descriptor", lambda link: link.process != process):
            number, handle = self.lowest_free(process, "descriptor", 1), self.new_handle(process)
            self.links.append(Link(process, "descriptor", number, source.memory, key=source.key))
            self.links.append(Link(process, "handle", handle, source.memory, key=handle))
            arguments = {"related": number, "context": source.key, "flags": BY_DESCRIPTOR}
            self.call("cuMemImportFromShareableHandle", process, handle, **arguments)

    @rule(pick=picks, fails=st.booleans())
    def release(self, pick, fails):
        names = {
            "buffer": "cuMemFree_v2",
            "import": "cuIpcCloseMemHandle",
            "handle": "cuMemRelease",
        }
        names.update(mapping="cuMemUnmap", descriptor="close")
        if link := self.choose(pick, " ".join(names)):
            self.call(
                names[link.kind], link.process, link.handle, link.memory.size, result=int(fails)
            )
            if not fails:
                self.links.remove(link)

    @rule(slot=slots)
    def unmap_everything_at_once(self, slot):
        process = self.processes[slot]
        mappings = [e for e in self.links if e.process == process and e.kind == "mapping"]
        others = [
            e.handle for e in self.links if e.process == process and e.kind in ("buffer", "import")
        ]
        end = min(others, default=2**40)
        self.links = [e for e in self.links if e not in mappings or e.handle >= end]
        self.call("cuMemUnmap", process, 1, end - 1 - end % GRANULE)

    @rule(slot=slots)
    def destroy_context(self, slot):
        process = self.processes[slot]
        self.links = [
            e for e in self.links if e.process != process or e.kind not in ("buffer", "import")
        ]
        self.call("cuCtxDestroy_v2", process, 1)

    @rule(slot=slots)
    def die(self, slot):
        process, self.processes[slot] = self.processes[slot], f"p{next(self.serial)}"
        self.links = [link for link in self.links if link.process != process]
        self.ledger.apply([ProcessEnd(next(self.serial), process, 0)])

    @rule()
    def resume_from_a_checkpoint(self):
        _, self.ledger = checkpoint.decode(checkpoint.encode(NodeJournals(None), self.ledger))

    @invariant()
    def totals_agree(self):
        alive = {link.memory for link in self.links}
        stranded = alive - {link.memory for link in self.links if link.owns}
        holdings = self.ledger.holdings.by_key.values()
        assert self.ledger.holdings.device_bytes.get("gpu", 0) == sum(each.size for each in alive)
        kept = (each for each in holdings if each.key.state in ("stranded", "orphaned"))
        assert sum(each.size_bytes for each in kept) == sum(each.size for each in stranded)
        assert sum(each.count for each in holdings) == len(self.links)


TestHistories = Histories.TestCase
TestHistories.settings = settings(max_examples=150, stateful_step_count=60)


def stranded_bytes(ledger):
    return sum(e.size_bytes for e in ledger.holdings.by_key.values() if e.key.state == "stranded")


def test_open_that_succeeded_came_before_the_free_whatever_the_clock_says():
    ledger = Ledger()
    ledger.apply(
        [
            call("cuMemAlloc_v2", "owner", GRANULE, 8 * MIB),
            call("cuIpcGetMemHandle", "owner", GRANULE, related=7),
            call("cuMemFree_v2", "owner", GRANULE),
            call("cuIpcOpenMemHandle_v2", "holder", GRANULE, 8 * MIB, related=7),
        ]
    )
    assert stranded_bytes(ledger) == 8 * MIB


def test_import_of_equal_size_and_time_is_not_matched_without_its_handle():
    ledger = Ledger()
    ledger.apply(
        [
            call("cuMemAlloc_v2", "owner", GRANULE, 8 * MIB),
            call("cuIpcGetMemHandle", "owner", GRANULE, related=7),
            call("cuIpcOpenMemHandle_v2", "holder", GRANULE, 8 * MIB, related=8),
            call("cuMemFree_v2", "owner", GRANULE),
        ]
    )
    assert stranded_bytes(ledger) == 0
