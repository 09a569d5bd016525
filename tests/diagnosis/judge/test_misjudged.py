"""Programs that a judge by the wall clock gets wrong."""

import subprocess

import pytest
from support.cases import assert_passes, check_status, only_finding
from support.commands import MIB
from support.programs import INCLUDE, SOURCES
from support.recorded import TESTS
from support.synthetic import GIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.system.installation import standin_folder

pytestmark = [pytest.mark.any_driver, pytest.mark.slow]


@pytest.fixture
def misjudged(trace):
    headers = [f"-I{SOURCES}/mocks/toolkit", f"-I{INCLUDE}"]
    driver = [f"-L{standin_folder()}", "-l:libcuda.so.1"]
    source = TESTS / "programs/workloads/misjudged.c"
    subprocess.run(["cc", "-g", *headers, source, *driver, "-o", "misjudged"], check=True)
    return lambda name: trace("./misjudged", name)


def summary(traced):
    return [
        (
            each["verdict"],
            each["bytes"] // MIB,
            (each["owner"] or each["holder"])["site"]["function"],
        )
        for each in traced.report["findings"]
    ]


def test_short_save_after_the_loop_does_not_make_it_level_off(misjudged):
    finding = only_finding(misjudged("save-at-the-end"), "stranded-ipc-mapping", "leak")
    assert finding["bytes"] == 150 * 8 * MIB


def test_buffer_that_is_freed_and_made_larger_is_a_growing_peak(misjudged):
    traced = misjudged("ever-larger")
    assert summary(traced) == [("undecided", 4000, "ever_larger")]
    assert (traced.report["findings"][0]["kind"], check_status(traced)) == ("growing-peak", 3)


def test_export_that_is_opened_again_and_again_and_never_freed_is_a_leak(misjudged):
    finding = only_finding(misjudged("opened-four-times"), "export-never-freed", "leak")
    assert finding["bytes"] == 40 * 32 * MIB


def test_five_large_steps_do_not_pass_and_are_named_in_the_loop(misjudged):
    traced = misjudged("five-large-steps")
    assert (summary(traced), check_status(traced)) == ([("undecided", 2560, "five_large_steps")], 3)


def test_memory_behind_a_copied_descriptor_is_a_leak(misjudged):
    finding = only_finding(misjudged("copied-descriptor"), "unexplained-growth", "leak")
    assert finding["bytes"] == pytest.approx(2560 * MIB, abs=128 * MIB)
    assert "dup" in finding["advice"][0]


def test_leak_is_told_from_the_cache_behind_the_same_helper(misjudged):
    expected = [("leak", 240, "record_sample"), ("bounded", 1024, "refresh_cache")]
    assert summary(misjudged("one-helper")) == expected


@pytest.mark.parametrize("name", ["there-and-back", "load-then-compute"])
def test_memory_that_is_given_back_or_stops_growing_passes(misjudged, name):
    assert_passes(misjudged(name))


@pytest.mark.parametrize("server", ["waits", "computes"])
def test_server_that_closes_each_workers_buffers_after_it_left_passes(case, server):
    assert_passes(case("workers_in_turn", server))


def test_server_that_keeps_its_workers_buffers_leaks(case):
    finding = only_finding(case("workers_in_turn", "forgets"), "dead-owner-ipc-mapping", "leak")
    assert finding["bytes"] == 16 * 32 * MIB


@pytest.mark.parametrize(
    ("free_mib", "verdict"), [(1010, "bounded"), (999, "leak"), (900, "bounded")]
)
def test_stranded_memory_starves_only_what_it_would_have_satisfied(tmp_path, free_mib, verdict):
    job = Job(tmp_path, counts_work=True)
    owner, holder = job.start(), job.start()
    owner.call("cuMemAlloc_v2", GIB, 2 * MIB)
    owner.call("cuIpcGetMemHandle", GIB, related=1)
    holder.call("cuIpcOpenMemHandle_v2", GIB, 2 * MIB, 1)
    owner.call("cuMemFree_v2", GIB)
    job.wait(1)
    owner.call("cuMemAlloc_v2", 0, 1000 * MIB, related=free_mib * MIB, result=2)
    owner.exit()
    holder.exit()
    assert [each.verdict for each in diagnose(job.trace()).findings] == [verdict]
