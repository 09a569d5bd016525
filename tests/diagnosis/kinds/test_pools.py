"""Blocks inside pools, and the walk to what keeps them, with no framework installed."""

import collections
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.cases import assert_passes, only_finding
from support.commands import MIB, Traced, gpuleak, report_of
from support.programs import SOURCES, line_of
from support.recorded import RECORDED

from gpuleak import get_include
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.selection import Selection
from gpuleak.trace.model import POOL_BLOCK
from gpuleak.trace.reader import read_trace
from gpuleak.trace.thinning import thinned

KIND = "pool-block-pile-up"
PYTHONS = os.environ.get("GPULEAK_TEST_PYTHONS", sys.executable).split(":")
PUBLIC = f"-I{get_include()}"


def test_pool_that_reports_its_blocks_has_its_leak_found_under_its_reserve(programs, trace):
    traced = trace(programs.build("cases/own_pool", PUBLIC))
    finding = only_finding(traced, KIND, "leak")
    assert (finding["bytes"], finding["count"], finding["memory"]) == (160 * MIB, 40, "device")
    assert (finding["holder"]["library"], finding["kept_by"]) == ("Arena", None)
    lines = [each["line"] for each in finding["holder"]["stack"]]
    assert line_of("cases/own_pool", "result") in lines


def test_pool_whose_blocks_come_back_passes(programs, trace):
    assert_passes(trace(programs.build("cases/own_pool", PUBLIC), "healthy"))


@pytest.mark.parametrize(("error_bytes", "kind"), [(0, KIND), (512, "allocation-pile-up")])
def test_pool_is_believed_only_if_its_blocks_add_up_to_its_own_count(case, error_bytes, kind):
    assert only_finding(case("miscounted_pool", error_bytes), kind, "leak")["bytes"] == 160 * MIB


def blocks_by_file(recording):
    counts = collections.Counter()
    for holding in recording.nodes[0].holdings:
        if holding.kind == POOL_BLOCK:
            files = (recording.frames[at].file for at in recording.stacks[holding.holder.stack])
            counts[next(e for e in files if e and e.endswith(".py"))] += holding.peak_count
    return counts


@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
@pytest.mark.parametrize("profiler", ["none", "displace"])
def test_blocks_of_code_compiled_again_have_its_file_and_few_stacks(trace, python, profiler):
    recording = read_trace(trace(python, SOURCES / "python/compiled_again.py", profiler).path)
    assert blocks_by_file(recording) == {"a.py": 200, "b.py": 400, "c.py": 600}
    assert len(recording.stacks) < 50


def test_rmm_with_other_functions_is_said_not_to_be_seen(programs, trace):
    traced = trace(programs.build("cases/own_pool", PUBLIC, output="librmm.so"), "healthy")
    assert traced.report["unseen_pools"] == ("RMM",)
    assert "did not see inside RMM's pool" in gpuleak("report", traced.path).stdout


def recorded(name):
    """From a GPU that other jobs were on too, unless its name says that it is simulated."""
    path = RECORDED / f"pools/{name}.json.gz"
    return Traced(None, path, report_of(path))


@pytest.mark.parametrize(
    ("name", "steps"),
    [("fine-tuning", 100), ("spectra", 600), ("recurrent", 200), ("inductor", 60)],
)
def test_steps_are_not_counted_by_set_up_or_a_caches_misses(name, steps):
    finding = only_finding(recorded(name), KIND, "leak")
    assert finding["bytes_per_iteration"] == pytest.approx(finding["bytes"] / steps, rel=0.02)


def test_compilers_search_for_kernels_is_no_part_of_the_leak():
    assert only_finding(recorded("inductor"), KIND, "leak")["bytes"] == pytest.approx(
        15 * MIB, rel=0.02
    )


def test_leak_explains_the_growth_although_its_function_has_returned():
    report = recorded("recurrent").report
    leaked_bytes = report["findings"][0]["bytes"]
    assert report["growth"]["findings_bytes"] == pytest.approx(leaked_bytes, rel=0.05)


def test_arrays_that_were_polled_late_are_no_peak_and_their_events_no_finding():
    findings = recorded("jax-polled-late").report["findings"]
    assert [each["kind"] for each in findings if each["verdict"] != "bounded"] == [KIND]


def test_long_release_of_earlier_blocks_as_the_job_ends_hides_no_leak():
    finding = only_finding(recorded("simulated-end-after-attach"), KIND, "leak")
    # The first of its 54 came before the earlier blocks went, and may have replaced one.
    assert finding["count"] in (53, 54)
    assert finding["bytes"] == finding["count"] * MIB // 4
    assert finding["bytes_per_iteration"] == pytest.approx(MIB / 4, rel=0.02)


def test_old_buffer_that_goes_late_while_the_leak_grows_on_is_no_part_of_it():
    finding = only_finding(recorded("simulated-old-buffer-goes-late"), KIND, "leak")
    assert (finding["count"], finding["bytes"]) == (1, pytest.approx(60 * MIB, rel=0.01))


def test_loop_is_the_users_although_its_first_step_went_through_jaxs_compiler():
    finding = only_finding(recorded("simulated-jax-history-dropped"), KIND, "leak")
    assert finding["bytes"] == pytest.approx(60 * MIB, rel=0.02)


def test_cache_of_one_generation_is_a_growing_peak():
    findings = recorded("simulated-one-generation").report["findings"]
    (finding,) = (each for each in findings if each["verdict"] != "bounded")
    assert (finding["kind"], finding["verdict"]) == ("growing-peak", "undecided")


def test_window_after_an_attach_has_only_its_own_gain():
    whole = recorded("simulated-end-after-attach")
    (device,) = whole.report["devices"]
    middle_s = (device["baseline_s"] + device["peak_s"]) / 2
    done = gpuleak("report", whole.path, "--from", f"{middle_s:.3f}", "--format", "json")
    assert json.loads(done.stdout)["findings"][0]["count"] == pytest.approx(54 / 2, rel=0.25)


@pytest.mark.parametrize("name", ["nccl-healthy", "neighbour-arrives", "neighbours-start"])
def test_stock_of_events_and_a_new_neighbour_pass(name):
    assert_passes(recorded(name))


def test_uncharged_growth_that_neighbours_cannot_account_for_is_still_a_finding():
    trace = read_trace(RECORDED / "pools/neighbours-start.json.gz")
    samples = trace.nodes[0].devices[0].samples
    samples[:] = [
        replace(each, used_bytes=each.used_bytes + at * 64 * MIB) for at, each in enumerate(samples)
    ]
    assert "unexplained-growth" in [each.kind for each in diagnose(trace).findings]


@pytest.mark.parametrize(("factor", "kinds"), [(1, set()), (30, {"event-pile-up"})])
def test_cache_of_events_that_fills_to_the_end_is_a_leak_only_past_the_stock(factor, kinds):
    trace = read_trace(RECORDED / "pools/nccl-healthy.json.gz")
    for each in trace.nodes[0].holdings:
        if each.kind == "event" and each.peak_count > 30:
            each.levels[:] = [
                replace(e, count=factor * e.count, low_count=factor * e.low_count)
                for e in each.levels
            ]
    findings = diagnose(trace, Selection(end="10.818s")).findings
    assert {each.kind for each in findings if each.verdict == "leak"} == kinds


def test_calls_that_the_driver_refuses_at_the_exit_do_not_make_loading_a_leak():
    traced = recorded("fails-after-loading")
    assert read_trace(traced.path).nodes[0].failures
    assert traced.report["verdict"] == "undecided"


@pytest.mark.parametrize("node_count", [1, 8, 16, 32, 64, 128, 512])
def test_streams_that_pytorch_makes_late_pass_however_thin_the_timeline(node_count):
    trace = read_trace(RECORDED / "pools/late-streams.json.gz")
    assert diagnose(replace(trace, nodes=[thinned(trace.nodes[0], node_count)])).verdict == "clean"


@pytest.mark.parametrize(("second_device", "verdict"), [(1, "clean"), (0, "undecided")])
def test_pytorch_has_its_streams_once_on_each_device(second_device, verdict):
    trace = read_trace(RECORDED / "pools/late-streams.json.gz")
    # Thinned so, their burst looks like a late rise.
    node = trace.nodes[0] = thinned(trace.nodes[0], 32)
    (streams,) = (e for e in node.holdings if e.kind == "stream" and e.peak_count == 128)
    node.devices.append(replace(node.devices[0], uuid="second", samples=[]))
    node.holdings.append(replace(streams, device=second_device))
    work = node.processes[streams.holder.process].work
    work[:] = [2 * each for each in work]
    assert diagnose(trace).verdict == verdict


@pytest.fixture
def rmm_pool(programs):
    if "GPULEAK_TEST_RMM" not in os.environ:
        pytest.skip("GPULEAK_TEST_RMM names no folder with RMM's wheels")
    folder = Path(os.environ["GPULEAK_TEST_RMM"])
    (module,) = folder.glob("rmm/pylibrmm/memory_resource/_memory_resource.*so")
    imports = subprocess.check_output(["nm", "-Du", module], text=True)
    allocate, free = (
        re.search(rf"\w+pool_memory_resource_impl\d+{name}E\w+", imports)[0]
        for name in ("allocate_from_block", "free_block")
    )
    libraries = [folder / "librmm/lib64/librmm.so", *folder.glob("rapids_logger/lib64/*.so")]
    flags = ("-Wl,--no-as-needed", *libraries, *(f"-Wl,-rpath,{e.parent}" for e in libraries))
    return programs.build("cases/rmm_pool", f'-DALLOCATE="{allocate}"', f'-DFREE="{free}"', *flags)


def test_leak_in_the_real_rmms_blocks(rmm_pool, trace):
    finding = only_finding(trace(rmm_pool), KIND, "leak")
    assert (finding["bytes"], finding["holder"]["library"]) == (160 * MIB, "RMM")
    assert finding["holder"]["site"]["line"] == line_of("cases/rmm_pool", "result")


@pytest.mark.parametrize(("argument", "pools"), [("healthy", {"RMM"}), ("unseen", set())])
def test_rmms_blocks_that_come_back_pass_and_a_missed_release_drops_the_pool(
    rmm_pool, trace, argument, pools
):
    traced = trace(rmm_pool, argument)
    assert_passes(traced)
    assert {each.pool for each in read_trace(traced.path).nodes[0].holdings if each.pool} == pools


@pytest.fixture
def with_extension(programs):
    folder = programs.library("mocks/instant", output="_C.so", link_driver=False).parent
    return {**os.environ, "PYTHONPATH": str(folder)}


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
def test_each_block_has_its_own_callers_file(trace, with_extension, python):
    traced = trace(python, SOURCES / "python/many_callers.py", env=with_extension)
    others = {"child.py": 3, "native.py": 5, "thread.py": 5, "late.py": 1}
    lines = {f"line{number}.py": 2 for number in range(5000)}
    assert blocks_by_file(read_trace(traced.path)) == lines | others


@pytest.fixture
def walk(trace, with_extension):
    def run(name, python=sys.executable, left=0):
        traced = trace(python, SOURCES / "python/pool_walk.py", name, env=with_extension)
        # Nothing was kept alive, none of its code was run, and Python's settings are as they were.
        assert traced.done.stdout == f"left {left} False 0.005\n"
        steps = only_finding(traced, KIND, "leak")["kept_by"]
        return traced, [re.sub(r"\[\d+\]", "[]", each) for each in steps]

    return run


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
def test_walk_reads_each_pythons_frames_and_records_no_value(walk, python):
    traced, steps = walk("generator", python)
    assert steps == ["generator() local collector", "collect() local kept", "dict[]"]
    assert "password" not in traced.path.read_text()


def test_walk_names_a_closures_variable_and_redaction_keeps_the_finding(walk):
    traced, steps = walk("closure")
    assert steps == ["closure() local keep", "<lambda>() closure variable kept", "list[]"]
    text = " ".join(gpuleak("report", traced.path).stdout.split())
    assert "Remove entries from `kept`" in text
    redacted = json.loads(gpuleak("report", traced.path, "--redact", "--format", "json").stdout)
    assert redacted["findings"][0]["bytes"] == 60 * MIB


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
def test_walk_names_a_coroutines_variable(walk, python):
    steps = walk("coroutine", python)[1]
    assert steps == ["coroutine() local collector", "collect() local kept", "list[]"]


def test_walk_names_a_default_argument(walk):
    traced, steps = walk("default_argument")
    assert steps == ["default_argument() local keep", "keep() default argument kept", "list[]"]
    assert traced.report["findings"][0]["advice"][0].startswith("Remove entries from `kept`")


def test_walk_looks_past_a_lines_oldest_blocks_if_only_native_code_has_those(walk):
    assert walk("oldest_are_native", left=4)[1] == ["oldest_are_native() local kept", "list[]"]


def test_walk_goes_through_numpys_arrays_of_objects(walk):
    assert walk("array")[1] == ["array() local table", "ndarray[]"]
    assert " -> ".join(walk("array_in_tuples")[1]) == (
        "array_in_tuples() local replay -> SimpleNamespace.parts -> tuple[] -> dict['tree']"
        " -> ndarray[] -> tuple[]"
    )


def test_walk_asks_no_class_of_the_programs_anything(walk):
    assert walk("wary")[1] == ["wary() local kept", "Guarded[]"]


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
@pytest.mark.parametrize("name", ["garbage", "deep_garbage"])
def test_walk_names_the_cycle_in_garbage_and_leaves_it_to_the_collector(walk, name, python):
    path = ["a reference cycle", "Node.me", "Node.buffer", *["list[]"] * (name == "deep_garbage")]
    assert walk(name, python, left=60)[1] == path
