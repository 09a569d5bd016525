"""Marks, and reports on a part of a trace."""

import json
import shutil
import subprocess
import sys

import pytest
from support.cases import assert_passes, only_finding
from support.commands import MIB, gpuleak
from support.programs import SOURCES
from support.synthetic import ring_trace, sometimes

from gpuleak import get_include
from gpuleak.trace.reader import read_trace
from gpuleak.trace.writer import write_trace


@pytest.fixture
def marked(programs):
    return programs.build("hazards/marked", f"-I{get_include()}")


def marks_in(traced):
    holdings = read_trace(traced.path).nodes[0].holdings
    return {each.state: each.peak_count for each in holdings if each.kind == "mark"}


def part(path, *options):
    return json.loads(gpuleak("report", path, "--format", "json", *options).stdout)


def test_growth_is_stated_per_iteration_without_the_warm_up(trace, marked):
    traced = trace(marked)
    finding = only_finding(traced, "allocation-pile-up", "leak")
    assert (finding["bytes_per_iteration"], finding["iteration_mark"]) == (2 * MIB, "step")
    assert "growing 2 MiB per step" in traced.done.stderr
    assert traced.report["call_count"] == 1 + 100 + 39
    assert_passes(trace(marked, "healthy"))


def test_window_between_marks_counts_only_what_came_in_it(trace, marked):
    (finding,) = part(trace(marked).path, "--from", "step:11", "--to", "step:31")["findings"]
    assert (finding["verdict"], finding["bytes"], finding["count"]) == ("leak", 40 * MIB, 20)


def test_python_marks_work_as_calls_and_as_blocks_and_names_are_limited(trace):
    script = "import gpuleak\nwith gpuleak.mark('épreuve'): pass\n"
    script += "for n in range(300): gpuleak.mark(str(n))"
    marks = marks_in(trace(sys.executable, "-c", script))
    assert (marks["épreuve"], marks["épreuve end"], len(marks), sum(marks.values())) == (
        1,
        1,
        257,
        302,
    )


def test_untraced_marks_load_nothing():
    script = "import gpuleak, sys\nwith gpuleak.mark(): pass\n"
    script += "print({'ctypes', 'numpy', 'click'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.skipif(not shutil.which("gfortran"), reason="needs gfortran")
def test_fortran_marks_work_traced_and_bare(trace):
    sources = [f"{get_include()}/gpuleak.f90", SOURCES / "hazards/marked_fortran.f90"]
    subprocess.run(["gfortran", "-Wall", "-Werror", *sources, "-ldl", "-o", "marked"], check=True)
    subprocess.run(["./marked"], check=True)
    assert marks_in(trace("./marked")) == {"time step": 5}


def test_rank_and_device_narrow_the_report(tmp_path):
    write_trace(ring_trace(tmp_path, 0, 30, sometimes(0), ranks=8), tmp_path / "trace.json")
    report = part("trace.json", "--rank", "2-3", "--device", "0")
    assert [each["rank"] for each in report["findings"][0]["holder"]["processes"]] == [2, 3, 4]
    assert {each["process"]["rank"] for each in report["balances"]} == {2, 3}
    assert report["selection"] == "rank(s) 2-3, device(s) 0"


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--from", "stpe:3"], "step:10"),
        (["--to", "step:41"], "only 40 times"),
        (["--from", "1h"], "s long"),
        (["--rank", "3"], "no rank 3"),
        (["--rank", "3-1"], "0-3,7"),
        (["--device", "5"], "It has: 0 (GPU-"),
    ],
)
def test_empty_or_misspelt_selection_is_refused(trace, marked, options, phrase):
    done = gpuleak("report", trace(marked).path, *options)
    assert (done.returncode, done.stdout) == (2, "")
    assert phrase in done.stderr


def test_check_takes_a_window_and_a_budget_for_each_step(trace, marked):
    path = trace(marked).path
    window = ("--from", "step:11", "--to", "step:31")
    options = [
        ("--max-bytes-per-step", "2MiB"),
        ("--max-bytes-per-step", "1MiB"),
        (*window, "--max-bytes", "40MiB"),
        (*window, "--max-bytes", "39MiB"),
        ("--from", "step:99"),
    ]
    assert [gpuleak("check", path, *each).returncode for each in options] == [0, 1, 0, 1, 2]
