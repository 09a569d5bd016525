"""The compiled store gives what the rules give, call by call."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.histories import hoarding_job
from support.sharing import SharingNode
from support.synthetic import GIB, MIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.journal import node
from gpuleak.journal.segments import unfolded
from gpuleak.ledger import ledger as applying
from gpuleak.ledger import timeline
from gpuleak.ledger.ledger import Ledger
from gpuleak.ledger.packed import steps
from gpuleak.workflows.reducing import checkpoint
from gpuleak.workflows.reducing.reducer import Reducer

pytestmark = [pytest.mark.no_cover, pytest.mark.usefixtures("without_timed_checkpoints")]


def reduced(job, busy_calls, pause_ns=None):
    """The reducer at the end, and how many calls went through the rules."""
    singly, apply_call = [], Ledger._apply_call
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(node, "BUSY_CALLS", busy_calls)
        patch.setattr(Ledger, "_apply_call", lambda *each: singly.append(apply_call(*each)))
        reducer = Reducer.start(job.folder, job.run)
        reducer.fold = unfolded
        if pause_ns:
            reducer.reduce(pause_ns)
            saved = checkpoint.encode(reducer.journals, reducer.ledger)
            reducer.journals, reducer.ledger = checkpoint.decode(saved)
        reducer.reduce(None)
    reducer.ledger.finish()
    return reducer, len(singly)


def everything_in(ledger):
    def lives(each):
        while each.bin_work < 256:
            each._widen()
        return each.origin, each.bin_work, {k: n for k, n in each.alive.items() if n}, each.ended

    return (
        {
            key: (e.count, e.size_bytes, e.peak_count, e.peak_bytes, e.endings, lives(e.lives))
            for key, e in ledger.holdings.by_key.items()
        },
        [
            (e.time_ns, e.call_count, {h.key: level for h, level in e.levels.items()}, e.work)
            for e in ledger.timeline.moments
        ],
        [
            {uuid: (each.ledger_bytes, each.is_settled) for uuid, each in moment.samples.items()}
            for moment in ledger.timeline.moments
        ],
        {k: (e.calls, e.balances, e.last_acquire_ns) for k, e in ledger.state.processes.items()},
        ledger.failures,
    )


def assert_packs_to_the_same(job, most_singly, pause_ns=None):
    (packed, few), (plain, many) = reduced(job, 0, pause_ns), reduced(job, 2**62)
    for one, other in zip(*(everything_in(e.ledger) for e in (packed, plain)), strict=True):
        assert one == other
    assert few < most_singly * many


def random_job(folder, seed):
    """Mostly ordinary sharing, with every kind of call that has to unpack something between."""
    generator, job = random.Random(seed), Job(folder, counts_work=True)
    processes = [job.start() for _ in range(3)]
    buffers, mappings, events, keys = {}, {}, set(), [0]
    exporters = {}
    for step in range(1, 2500):
        process, chance = generator.choice(processes), generator.random()
        process.launch_count += generator.randint(0, 2)
        address = generator.randint(1, 3) * GIB + (MIB if generator.random() < 0.01 else 0)
        place, there = (process, address), (process, address + 8 * GIB)
        job.wait(0.001)
        if chance < 0.35 and place not in buffers:
            size = buffers[place] = generator.choice([512, MIB, 2 * MIB, 7 * MIB])
            process.call("cuMemAlloc_v2", address, size)
            if chance < 0.3:
                # Now and then a key is used again, for another buffer.
                keys.append(keys[-1] if chance < 0.01 else step)
                exporters[keys[-1]] = process
                process.call(
                    "cuIpcGetMemHandle", address + size // 2 * (step % 9 == 0), 0, keys[-1]
                )
        elif chance < 0.35:
            process.call("cuMemFree_v2", address)
            del buffers[place]
        elif chance < 0.7 and (there not in mappings or chance < 0.355):
            # No driver lets a process open its own export.
            foreign = [each for each in keys[-3:] if exporters.get(each) is not process]
            mappings[there] = generator.choice(foreign or [0])
            process.call("cuIpcOpenMemHandle_v2", there[1], 2 * MIB, mappings[there])
        elif chance < 0.7:
            process.call("cuIpcCloseMemHandle", there[1])
            del mappings[there]
        elif chance < 0.97:
            process.call("cuEventDestroy_v2" if place in events else "cuEventCreate", address)
            events ^= {place}
        elif chance < 0.985:
            name = generator.choice(["cuMemFree_v2", "cuEventDestroy_v2", "cuIpcOpenMemHandle_v2"])
            process.call(name, address + step % 2 * 5 * MIB, 0, generator.choice(keys), result=1)
        elif chance < 0.99:
            process.call("cuMemGetHandleForAddressRange", 5, related=address + 3 * MIB, flags=8)
        elif chance < 0.992:
            process.call("cuMemAlloc_v2", address, 4 * MIB)
        elif chance < 0.994:
            process.call("cuCtxDestroy_v2", 1)
        elif chance < 0.995:
            process.call("MPI_Finalize")
        elif chance < 0.9955 and len(processes) > 2:
            processes.remove(process)
            process.exit()
    job.write()
    return job


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_random_history_is_the_same_packed(tmp_path_factory, seed):
    job = random_job(tmp_path_factory.mktemp("job"), seed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timeline, "_MANY_CALLS", 0)
        patch.setattr(timeline, "_SLICES", 16 if seed % 2 else 256)
        patch.setattr(steps, "MOST_STEPS", 150 if seed % 3 == 0 else steps.MOST_STEPS)
        patch.setattr(applying, "_MOST_MISSES", 5 if seed % 5 == 0 else applying._MOST_MISSES)
        assert_packs_to_the_same(job, 1)


def test_ring_with_a_leak_is_the_same_packed_and_through_a_checkpoint(tmp_path):
    ring = SharingNode(tmp_path, ranks=3, cache=8)
    ring.work(2, 5000, leak_bytes_per_s=200 * MIB)
    job = ring.end()
    assert_packs_to_the_same(job, 0.1, pause_ns=job.now_ns - 10**9)


def test_objects_that_stay_until_the_exit_are_counted_and_never_unpacked(tmp_path):
    job = hoarding_job(tmp_path, 30_000)
    reducer, singly = reduced(job, node.BUSY_CALLS)
    (finding,) = diagnose(reducer.finish(job.run)).findings
    assert (finding.verdict, finding.count, singly < 10) == ("leak", 30_000, True)
    assert not any(each.count for each in reducer.ledger.holdings.by_key.values())


def test_checkpoint_with_a_changed_byte_is_refused(tmp_path):
    reducer, _ = reduced(hoarding_job(tmp_path, 100), 0)
    saved = bytearray(checkpoint.encode(reducer.journals, reducer.ledger))
    saved[len(saved) // 2] ^= 1
    with pytest.raises(ValueError, match="checksum"):
        checkpoint.decode(bytes(saved))
