"""Folding, thinning and merging change no answer."""

import copy
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.commands import MIB, gpuleak
from support.histories import churning_job, messaging_job, ring_job
from support.raw_journals import unpack_journals
from support.recorded import RECORDED, TESTS
from support.synthetic import GIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.journal.events import NO_EFFECT
from gpuleak.journal.segments import unfolded
from gpuleak.journal.symbols import Symbolizer
from gpuleak.ledger import cancelling, folding
from gpuleak.reports import wording
from gpuleak.trace.merging import merge_traces
from gpuleak.trace.reader import decode_trace, read_trace
from gpuleak.trace.thinning import thinned
from gpuleak.trace.writer import encode_trace, write_trace
from gpuleak.workflows.reducing.reducer import Reducer
from gpuleak.workflows.reducing.trace_builder import build_trace

pytestmark = [pytest.mark.no_cover, pytest.mark.usefixtures("without_timed_checkpoints")]


def reduced(job, fold=folding.fold):
    reducer, applied = Reducer.start(job.folder, job.run), []

    def counting(batch):
        records, repeats = fold(batch)
        applied.append(len(records))
        return records, repeats

    reducer.fold = counting
    return reducer.finish(job.run), sum(applied)


def facts(trace):
    """Everything that folding must keep exactly."""
    (node,) = trace.nodes

    def name(site):
        return site and (site.process, trace.frames[trace.stacks[site.stack][0]].function)

    holdings = {
        (each.kind, each.state, name(each.holder), name(each.owner)): (
            each.levels[-1].count,
            each.levels[-1].entered,
            sorted((end.how, end.in_shutdown, end.count) for end in each.endings),
        )
        for each in node.holdings
    }
    failures = {
        (e.name, e.count, e.evidence and e.evidence.situation, tuple(e.examples))
        for e in node.failures
    }
    return holdings, failures, [(set(each.calls), set(each.balances)) for each in node.processes]


def assert_folds_to_the_same(job):
    job.write()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cancelling, "FEWEST_CALLS", 0)
        folded, few = reduced(job)
    plain, many = reduced(job, unfolded)
    assert (facts(folded), few < many / 2) == (facts(plain), True)


def verdicts(trace):
    return [(e.kind, e.verdict, e.size_bytes, e.count) for e in diagnose(trace).findings]


def test_busy_job_has_the_same_counts_findings_and_growth_folded(tmp_path):
    job = churning_job(tmp_path, 100_000)
    (folded, few), (plain, many) = reduced(job), reduced(job, unfolded)
    assert few < 0.7 * many
    assert facts(folded) == facts(plain)
    assert verdicts(folded) == verdicts(plain)
    assert verdicts(folded)[0] == ("stranded-ipc-mapping", "leak", 2560 * MIB, 40)
    assert diagnose(folded).growth == diagnose(plain).growth


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_random_history_keeps_its_counts_and_evidence_when_folded(tmp_path_factory, seed):
    generator, job = random.Random(seed), Job(tmp_path_factory.mktemp("job"))
    owner, holder, live = job.start(), job.start(), set()
    for step in range(600):
        address, line = generator.randint(1, 4) * GIB, f"line{generator.randint(0, 1)}"
        if (chance := generator.random()) < 0.02 and address in live:
            owner.call("cuIpcGetMemHandle", address, related=step + 1)
            holder.call("cuIpcOpenMemHandle_v2", (step + 9) * GIB, 2 * MIB, step + 1)
        elif chance < 0.03:
            owner.call("cuMemFree_v2", address + (address in live), result=1)
        elif chance < 0.032:
            owner.call("MPI_Finalize")
        elif address in live:
            owner.call("cuMemFree_v2", address, at=line)
            live.remove(address)
        else:
            owner.call("cuMemAlloc_v2", address, generator.randint(1, 3) * 2 * MIB, at=line)
            live.add(address)
    assert_folds_to_the_same(job)


def test_looking_at_the_trace_so_far_changes_nothing(tmp_path):
    job = ring_job(tmp_path, 100, ranks=2)
    watched, unwatched = (Reducer.start(job.folder, job.run) for _ in range(2))
    for reducer in (watched, unwatched):
        reducer.reduce(job.now_ns)
    ((_, verdict, size_so_far, _),) = verdicts(watched.trace_so_far())
    whole = watched.finish(job.run)
    assert whole == unwatched.finish(job.run)
    assert (verdict, 0 < size_so_far < verdicts(whole)[0][2]) == ("leak", True)


@pytest.mark.parametrize("name", ["consumer-keeps", "ring-ucx"])
def test_trace_so_far_is_that_of_a_job_that_ends_there_with_its_overhead(name):
    folder = unpack_journals(TESTS / f"traces/journals/{name}.tar.xz")
    run = folder.read_run()
    whole = Reducer.start(folder, run).finish(run)
    assert whole.nodes[0].devices[0].samples[-1].overhead_bytes
    watched, unwatched = (Reducer.start(folder, run) for _ in range(2))
    for tenth in range(1, 12):
        for reducer in (watched, unwatched):
            reducer.reduce(run.start_ns + whole.nodes[0].moments_ns[-1] * tenth // 10)
        ended = copy.deepcopy(unwatched.ledger)
        ended.finish()
        (expected,) = build_trace(unwatched.journals, ended, Symbolizer(), ()).nodes
        (node,) = watched.trace_so_far().nodes
        assert (node.holdings, node.devices) == (expected.holdings, expected.devices)
    assert watched.finish(run) == unwatched.finish(run)


def test_reducer_that_is_called_away_saves_nothing_first_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuleak.workflows.reducing.reducer._SAVING_S", 0)
    job = ring_job(tmp_path, 100, ranks=2)
    whole, reducer = reduced(job)[0], Reducer.start(job.folder, job.run)
    reducer.reduce(job.now_ns, lambda: True)
    assert (job.folder.checkpoint.exists(), job.folder.latest_trace.exists()) == (False, False)
    reducer.reduce(job.now_ns)
    assert (job.folder.checkpoint.exists(), job.folder.latest_trace.exists()) == (True, True)
    assert facts(reducer.finish(job.run)) == facts(whole)


def test_calls_made_for_every_message_fold_away(tmp_path):
    job = messaging_job(tmp_path, 60_000)
    (folded, few), (plain, many) = reduced(job), reduced(job, unfolded)
    assert few < many / 20
    assert facts(folded) == facts(plain)
    assert verdicts(folded) == verdicts(plain)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_random_repeats_keep_their_counts_and_evidence_when_folded(tmp_path_factory, seed):
    generator, job = random.Random(seed), Job(tmp_path_factory.mktemp("job"))
    owner, holder, kinds = job.start(), job.start(), {}
    for step in range(1500):
        address, line = generator.randint(1, 2) * GIB, f"line{generator.randint(0, 1)}"
        kind, chance = kinds.get(address), generator.random()
        if kind is None:
            kinds[address] = kind = generator.choice(["plain", "managed", "virtual"])
            if kind == "virtual":
                owner.call("cuMemCreate", address + 1, 2 * MIB, at=line)
                owner.call("cuMemMap", address, 2 * MIB, address + 1)
            else:
                name = "cuMemAlloc_v2" if kind == "plain" else "cuMemAllocManaged"
                owner.call(name, address, 2 * MIB, at=line)
        elif chance < 0.005:
            if kinds.pop(address) == "virtual":
                owner.call("cuMemUnmap", address, 2 * MIB)
                owner.call("cuMemRelease", address + 1)
            else:
                owner.call("cuMemFree_v2", address, at=line)
        elif chance < 0.01:
            # Here an address keeps its key, so only the order tells which allocation is meant.
            holder.call("cuIpcOpenMemHandle_v2", (step + 9) * GIB, 2 * MIB, address)
        elif chance < 0.4:
            is_plain = kind == "plain"
            owner.call("cuIpcGetMemHandle", address, 0, address * is_plain, result=1 - is_plain)
        elif chance < 0.8 and kind == "virtual":
            owner.call("cuMemRetainAllocationHandle", address + 1, related=address)
            if chance < 0.79:
                owner.call("cuMemRelease", address + 1)
        elif chance < 0.8:
            owner.call("cuMemRetainAllocationHandle", related=address + step, result=1)
        else:
            owner.call("cuDevicePrimaryCtxRetain", 1)
            owner.call("cuDevicePrimaryCtxRelease_v2", 1, flags=NO_EFFECT)
    assert_folds_to_the_same(job)


@pytest.mark.parametrize("path", sorted(RECORDED.glob("*.json.gz")), ids=lambda path: path.stem)
def test_real_trace_thinned_as_for_512_nodes_keeps_its_failing_findings(path):
    trace = read_trace(path)
    thin = decode_trace(encode_trace(replace(trace, nodes=[thinned(trace.nodes[0], 512)])))
    assert len(thin.nodes[0].moments_ns) < 200
    before, after = (diagnose(each).failing for each in (trace, thin))
    assert [each.id for each in after] == [each.id for each in before]
    assert [e.size_bytes for e in after] == pytest.approx([e.size_bytes for e in before], rel=0.05)


def test_ranks_fold_into_one_finding_and_those_that_differ_are_named(tmp_path):
    parts = []
    for number in (2, 0, 1):
        job = ring_job(tmp_path, 30, 4, 4 * number, 16, lambda rank: {5: 3, 9: 0}.get(rank, 1))
        trace = reduced(job)[0]
        parts.append(replace(trace, nodes=[replace(trace.nodes[0], host=f"n{number}")]))
    diagnosis = diagnose(decode_trace(encode_trace(merge_traces(parts, 3))))
    (finding,) = diagnosis.findings
    assert finding.size_bytes == 13 * 30 * 8 * MIB
    assert wording.holding(finding.holder).startswith("ranks 0-8,10-11 ")
    assert [text for label, text in wording.facts(finding) if label == "Differs"] == [
        "rank 5: 720 MiB, where most ranks hold 240 MiB",
        "rank 9: none of it, where most ranks hold 240 MiB",
    ]
    assert ["rank(s) 12-15" in each for each in diagnosis.gaps] == [True]


def test_merge_keeps_each_nodes_own_names_and_refuses_other_jobs():
    one, other = (
        read_trace(RECORDED / e) for e in ("ucx-fixed.json.gz", "test_never_received.json.gz")
    )
    assert sorted(verdicts(merge_traces([one, other], 2))) == sorted(
        verdicts(one) + verdicts(other)
    )
    write_trace(replace(one, job="1"), Path("one.json"))
    write_trace(replace(other, job="2"), Path("other.json"))
    for arguments, phrase in (
        (["one.json", "other.json"], "different jobs"),
        (["one.json", "absent.json"], "does not exist"),
        (["journals"], "holds no parts"),
    ):
        done = gpuleak("merge", *arguments)
        assert (done.returncode, phrase in done.stderr, Path("trace.json").exists()) == (
            2,
            True,
            False,
        )
