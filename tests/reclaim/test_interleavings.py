"""Seeded runs of frees, opens, closes, resets, forks and kills, held to what the design allows."""

import contextlib
import random
from dataclasses import dataclass

import pytest
from support.commands import MIB
from support.puppet import OUT, ByValue, Out, Puppet

from gpuleak.launch.environment import job_environment
from gpuleak.system.journal_folder import JournalFolder

BLOCK_ID, INVALID_VALUE, NOT_INITIALIZED = 20, 1, 3
SIZES = (4096, 4096, MIB, 2 * MIB, 2 * MIB, 5 * MIB)
CLOSE_IN_A_CHILD = (
    "os.waitstatus_to_exitcode(os.waitpid(os.fork() or "
    "os._exit(driver.cuIpcCloseMemHandle(ctypes.c_uint64({}))), 0)[1])"
)


@dataclass
class Buffer:
    owner: Puppet
    address: int
    handle: bytes
    block: int


@dataclass
class Opened:
    holder: Puppet
    library: str
    address: int
    handle: bytes
    block: int


class Job:
    """Three processes, and what each may rely on."""

    def __init__(self, seed, environment, transport, other):
        self.random, self.environment = random.Random(seed), environment
        self.transport, self.other = transport, other
        self.live, self.exported, self.opened = [], [], []
        self.reclaimed_count = self.reused_count = 0
        self.processes = [self.start() for _ in range(3)]

    def start(self):
        process = Puppet(self.environment)
        process.cuInit(0)
        process.cuCtxSetCurrent(process.cuDevicePrimaryCtxRetain(OUT, 0))
        return process

    def block_at(self, process, address):
        result, block = process.call("cuPointerGetAttribute", OUT, BLOCK_ID, address)
        return None if result else block

    def is_live(self, item):
        """A handle comes back while its block lasts, so a cache may use it again until then."""
        return any(each.block == item.block for each in self.live)

    def export(self, process):
        address = process.cuMemAlloc_v2(OUT, self.random.choice(SIZES))
        handle = process.cuIpcGetMemHandle(Out(64), address)
        self.live.append(Buffer(process, address, handle, self.block_at(process, address)))
        self.exported.append(self.live[-1])

    def free(self, process):
        if own := [each for each in self.live if each.owner is process]:
            self.live.remove(buffer := self.random.choice(own))
            process.cuMemFree_v2(buffer.address)

    def open(self, process):
        if not (offered := [each for each in self.exported[-5:] if each.owner is not process]):
            return
        buffer = self.random.choice(offered)
        library = self.random.choices([self.transport, self.other], [4, 1])[0]
        result, address = process.call(f"{library}:transport_open", OUT, ByValue(buffer.handle))
        assert result == 0 or (result == INVALID_VALUE and not self.is_live(buffer))
        if result == 0:
            here = [e for e in self.opened if e.holder is process and e.address == address]
            self.reused_count += any(each.block != buffer.block for each in here)
            self.opened.append(Opened(process, library, address, buffer.handle, buffer.block))

    def close(self, process):
        if own := [each for each in self.opened if each.holder is process]:
            self.close_one(self.random.choice(own))

    def close_one(self, mapping):
        self.reclaimed_count += self.block_at(mapping.holder, mapping.address) != mapping.block
        self.opened.remove(mapping)
        assert mapping.holder.result(f"{mapping.library}:transport_close", mapping.address) == 0

    def wait(self, process):
        process.cuCtxSynchronize()

    def fork(self, process):
        for mapping in [each for each in self.opened if each.holder is process][:1]:
            assert process.evaluate(CLOSE_IN_A_CHILD.format(mapping.address)) == NOT_INITIALIZED

    def forget(self, process):
        self.live = [each for each in self.live if each.owner is not process]
        ended = [each for each in self.opened if each.holder is process]
        self.opened = [each for each in self.opened if each.holder is not process]
        return ended

    def reset(self, process):
        process.cuDevicePrimaryCtxReset_v2(0)
        process.cuCtxSetCurrent(process.cuDevicePrimaryCtxRetain(OUT, 0))
        for mapping in self.forget(process):
            assert process.result("cuIpcCloseMemHandle", mapping.address) == INVALID_VALUE

    def kill(self, process):
        process.kill()
        self.forget(process)
        self.processes[self.processes.index(process)] = self.start()

    def step(self):
        weights = {self.export: 50, self.free: 50, self.open: 80, self.close: 50, self.wait: 20}
        weights |= {self.fork: 2, self.reset: 3, self.kill: 1}
        (action,) = self.random.choices(list(weights), list(weights.values()))
        action(self.random.choice(self.processes))
        for each in self.opened:
            if self.is_live(each) or each.library == self.other:
                assert self.block_at(each.holder, each.address) == each.block, action.__name__

    def finish(self):
        """When every open has had its close, nothing is mapped and nothing is owed."""
        last = self.opened[:]
        for mapping in last:
            self.close_one(mapping)
        for mapping in last:
            assert mapping.holder.result("cuIpcCloseMemHandle", mapping.address) == INVALID_VALUE


@pytest.mark.parametrize("reserves", [True, False])
@pytest.mark.parametrize("seed", range(2))
def test_no_live_mapping_is_closed_and_each_open_gets_its_close(programs, seed, reserves):
    folder = JournalFolder.create(["puppets"], True, None, reclaim_from=[])
    if not reserves:
        (folder.simulated_machine / "no-wishes").touch()
    libraries = (programs.transport(), programs.transport("libtorch_cuda.so"))
    job = Job(seed, job_environment(folder, True), *map(str, libraries))
    with contextlib.ExitStack() as stack:
        stack.callback(lambda: [each.kill() for each in job.processes])
        for _ in range(900):
            job.step()
        job.finish()
    assert job.reclaimed_count >= 5
    assert reserves or job.reused_count


def test_another_librarys_close_at_a_reused_address_is_not_taken_for_the_owed_one(programs):
    folder = JournalFolder.create(["puppets"], True, None, reclaim_from=[])
    (folder.simulated_machine / "no-wishes").touch()
    transport, other = programs.transport(), programs.transport("libtorch_cuda.so")
    job = Job(0, job_environment(folder, True), transport, other)
    owner, holder, _ = job.processes

    def share(library):
        buffer = owner.cuMemAlloc_v2(OUT, 4 * MIB)
        handle = ByValue(owner.cuIpcGetMemHandle(Out(64), buffer))
        return buffer, holder.call(f"{library}:transport_open", OUT, handle)[1]

    try:
        buffer, address = share(transport)
        owner.cuMemFree_v2(buffer)
        holder.cuCtxSynchronize()
        assert share(other)[1] == address
        assert holder.result(f"{other}:transport_close", address) == 0
        assert job.block_at(holder, address) is None
        closes = [holder.result(f"{transport}:transport_close", address) for _ in range(2)]
        assert closes == [0, INVALID_VALUE]
    finally:
        for each in job.processes:
            each.kill()
