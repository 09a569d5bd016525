"""Verdicts on generated histories: many seeds of each shape, and runs too long to make for real."""

import random

import pytest
from msgspec.structs import replace
from support.commands import MIB
from support.synthetic import GIB, Job, by_chance, ring_trace, sometimes

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate.policy import Policy, evaluate
from gpuleak.trace.writer import encode_trace


def oldest_while(is_over):
    def evict(cache, _):
        while is_over(cache):
            yield cache.popleft()

    return evict


def flushed_at(count):
    return lambda cache, _: [cache.pop() for _ in range(count)] if len(cache) == count else []


SHAPES = {
    "4 entries": (oldest_while(lambda cache: len(cache) > 4), "bounded"),
    "36 entries": (oldest_while(lambda cache: len(cache) > 36), "bounded"),
    "256 MiB": (oldest_while(lambda cache: sum(size for _, size in cache) > 256 * MIB), "bounded"),
    "1 GiB": (oldest_while(lambda cache: sum(size for _, size in cache) > GIB), "bounded"),
    "flushed": (flushed_at(16), "bounded"),
    "never closed": (sometimes(0), "leak"),
    "half closed": (sometimes(0.5), "leak"),
}


def verdicts(trace):
    return [each.verdict for each in diagnose(trace).findings]


@pytest.mark.parametrize("shape", SHAPES)
def test_caches_are_bounded_and_piles_leak_whatever_the_sizes(tmp_path, shape):
    evict, verdict = SHAPES[shape]
    assert [verdicts(ring_trace(tmp_path, seed, 60, evict)) for seed in range(25)] == [
        [verdict]
    ] * 25


@pytest.mark.parametrize(("evict", "verdict"), [SHAPES["1 GiB"], (sometimes(0.99), "leak")])
@pytest.mark.no_cover
def test_long_run_keeps_its_verdict_its_counts_and_a_small_trace(tmp_path, evict, verdict):
    trace = ring_trace(tmp_path, 0, 8000, evict)
    diagnosis = diagnose(trace)
    assert [each.verdict for each in diagnosis.findings] == [verdict]
    assert diagnosis.call_count == 8000 * 2 * 5
    assert len(encode_trace(trace)) < 500_000


def test_short_run_is_undecided_says_what_would_decide_and_does_not_pass(tmp_path):
    diagnosis = diagnose(ring_trace(tmp_path, 1, 5, sometimes(0)))
    assert [each.verdict for each in diagnosis.findings] == ["undecided"]
    assert "would decide" in diagnosis.findings[0].reason
    assert evaluate(replace(diagnosis, gaps=())).exit_status == 3


def test_ranks_with_one_cause_are_one_finding(tmp_path):
    (finding,) = diagnose(ring_trace(tmp_path, 0, 30, sometimes(0), ranks=16)).findings
    assert ([each.rank for each in finding.holder.processes], finding.count) == (
        list(range(16)),
        480,
    )


def test_processes_that_run_one_after_another_do_not_add_up(tmp_path):
    job = Job(tmp_path)
    for _ in range(30):
        process = job.start()
        for number in range(1, 3):
            process.call("cuMemAlloc_v2", number * GIB, 64 * MIB)
        job.wait(0.1)
        process.exit()
    assert verdicts(job.trace()) == []


def test_buffers_made_in_a_loop_before_untraced_work_are_bounded(tmp_path):
    job = Job(tmp_path)
    process = job.start()
    for number in range(1, 100):
        process.call("cuMemAlloc_v2", number * GIB, 64 * MIB)
    job.wait(0.5)
    process.exit()
    assert verdicts(job.trace()) == ["bounded"]


def test_owner_that_frees_everything_in_its_shutdown_loop_does_not_leak(tmp_path):
    job = Job(tmp_path)
    owner, holder = job.start(), job.start()
    for key in range(1, 41):
        owner.call("cuMemAlloc_v2", key * GIB, 8 * MIB)
        owner.call("cuIpcGetMemHandle", key * GIB, related=key)
        holder.call("cuIpcOpenMemHandle_v2", key * GIB, 8 * MIB, key)
    job.wait(5)
    for key in range(1, 41):
        owner.call("cuMemFree_v2", key * GIB, took_s=0.01)
    owner.exit()
    holder.exit()
    assert set(verdicts(job.trace())) == {"bounded"}


@pytest.mark.parametrize("is_marked", [False, True])
@pytest.mark.no_cover
def test_cache_that_wanders_and_ends_on_a_high_is_not_accused(tmp_path, is_marked):
    evict = by_chance(10)
    traces = (ring_trace(tmp_path, seed, 120, evict, is_marked=is_marked) for seed in range(40))
    found = [diagnose(trace).findings[0].verdict for trace in traces]
    assert "leak" not in found
    assert found.count("undecided") <= len(found) / 10


@pytest.mark.parametrize("is_marked", [False, True])
def test_small_leak_under_much_work_in_flight_is_a_leak(tmp_path, is_marked):
    job = Job(tmp_path)
    process = job.start()
    for number in range(24):
        batch = [(100 * number + each + 1) * GIB for each in range(100)]
        for address in batch:
            process.call("cuMemAlloc_v2", address, 8 * MIB)
        job.wait(0.05)
        for address in batch[1:]:
            process.call("cuMemFree_v2", address)
        if is_marked:
            process.mark()
    process.exit()
    assert verdicts(job.trace()) == ["leak"]


def loop_job(folder, launches, count=200, at="allocate", gives_back=False, pause_s=0.0):
    job = Job(folder, counts_work=True)
    process = job.start()
    for number in range(1, count + 1):
        process.call("cuMemAlloc_v2", number * GIB, 8 * MIB, at=at.format(number))
        process.launch_count += launches
        job.wait(pause_s)
    for number in range(1, count + 1) if gives_back else ():
        process.call("cuMemFree_v2", number * GIB)
    return job, process


@pytest.mark.parametrize(
    ("loop", "verdict"),
    [
        ({"launches": 0, "gives_back": True}, "clean"),
        ({"launches": 1, "gives_back": True}, "undecided"),
        ({"launches": 3, "gives_back": True}, "leak"),
        ({"launches": 0}, "leak"),
        ({"launches": 1, "count": 8}, "clean"),
        (
            {"launches": 1, "count": 15, "at": "line_{}", "gives_back": True, "pause_s": 0.1},
            "clean",
        ),
        ({"launches": 100, "count": 8}, "undecided"),
    ],
)
def test_making_buffers_is_set_up_unless_the_program_computes_between(tmp_path, loop, verdict):
    job, process = loop_job(tmp_path, **loop)
    process.exit()
    assert replace(diagnose(job.trace()), gaps=()).verdict == verdict


@pytest.mark.parametrize(
    ("launches", "verdict"), [(0, "leak"), (2000, "undecided"), (9000, "bounded")]
)
def test_only_work_after_a_rise_shows_that_it_stopped(tmp_path, launches, verdict):
    job, process = loop_job(tmp_path, 20)
    job.wait(3600)
    process.launch_count += launches
    process.exit()
    assert verdicts(job.trace()) == [verdict]


def test_work_clock_goes_on_past_what_a_record_holds(tmp_path):
    job, process = loop_job(tmp_path, 2**29, count=30)
    process.exit()
    diagnosis = diagnose(job.trace())
    assert (diagnosis.verdict, diagnosis.launch_count) == ("leak", 30 * 2**29)


def test_leak_after_the_last_mark_is_still_found(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for number in range(1, 200):
        process.launch_count += 20
        if number < 100:
            process.mark()
        else:
            process.call("cuMemAlloc_v2", number * GIB, 8 * MIB)
    process.exit()
    assert verdicts(job.trace()) == ["leak"]


def test_count_is_exact_although_the_timeline_is_thinned(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for number in range(1, 20_001):
        process.call("cuEventCreate", number)
    process.exit()
    assert [each.count for each in diagnose(job.trace()).findings] == [20_000]


def test_undecided_things_without_bytes_have_a_limit_by_count(tmp_path):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    for number in range(1, 41):
        process.launch_count += 100 * (number % 10 == 1)
        process.call("cuEventCreate", number)
    process.launch_count += 100
    process.exit()
    diagnosis = replace(diagnose(job.trace()), gaps=())
    limits = (Policy(), Policy(max_undecided_count=40))
    assert (diagnosis.verdict, [evaluate(diagnosis, e).exit_status for e in limits]) == (
        "undecided",
        [3, 0],
    )


def peaks_after_a_long_first_round(folder, sizes_mib):
    job = Job(folder, counts_work=True)
    process = job.start()
    for number, size_mib in enumerate(sizes_mib):
        process.call("cuMemAlloc_v2", GIB, size_mib * MIB)
        process.launch_count += 5 if number else 1000
        job.wait(0.01)
        process.call("cuMemFree_v2", GIB)
        job.wait(0.01)
    process.exit()
    return [each.kind for each in diagnose(job.trace()).findings]


def test_random_sizes_are_no_growing_peak_because_the_first_round_was_long(tmp_path):
    draws = [random.Random(seed).choices(range(2, 1000, 2), k=120) for seed in range(100)]
    assert sum(bool(peaks_after_a_long_first_round(tmp_path, each)) for each in draws) <= 1


@pytest.mark.parametrize("rounds_for_each_size", [1, 8, 16])
def test_rising_sizes_are_a_growing_peak_after_a_long_first_round(tmp_path, rounds_for_each_size):
    sizes = [100 + 4 * (number // rounds_for_each_size) for number in range(120)]
    assert peaks_after_a_long_first_round(tmp_path, sizes) == ["growing-peak"]
