"""check's budgets, baseline, suppressions, settings and CI outputs, and diff."""

import codecs
import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from support.commands import MIB, gpuleak
from support.histories import ring_job
from support.recorded import RECORDED, edited_sample

from gpuleak import GpuleakError, load
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate import rule
from gpuleak.units import parse_bytes, parse_rate
from gpuleak.workflows.reducer import Reducer
from gpuleak.workflows.settings import load_policy

SAMPLE = RECORDED / "format-1.json"
"""Leaks 320 MiB in 40 mappings, held in the function `import`."""


def status(path=SAMPLE, **options):
    return rule(load(path), load_policy(options)).exit_status


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("64MiB", 64 * MIB),
        (" 64 mib ", 64 * MIB),
        ("64M", 64 * MIB),
        ("64MB", 64_000_000),
        ("1.5GiB", 1536 * MIB),
        ("1,024 KiB", MIB),
        ("1e3", 1000),
        ("0", 0),
        *((text, None) for text in ("", "-1M", "1,5G", "64 MBi", "nan", "M")),
    ],
)
def test_sizes_as_people_type_them(text, size):
    assert parse_bytes(text) == size


def test_rates_take_any_unit_of_time():
    assert [parse_rate(each) for each in ("2MiB", "2 MiB/s", "120m/min", "2MiB/step")] == [
        2 * MIB
    ] * 3 + [None]


@pytest.mark.parametrize(
    ("budgets", "expected"),
    [
        ({"max_bytes": "320MiB"}, 0),
        ({"max_bytes": "319MiB"}, 1),
        ({"max_count": "40"}, 0),
        ({"max_count": "39"}, 1),
        ({"max_rate": "10GiB/s"}, 0),
        ({"max_rate": "10GiB/h"}, 1),
        ({"max_bytes": "1G", "max_count": "39"}, 1),
        ({"max_unexplained": "1G"}, 1),
    ],
)
def test_leak_passes_only_within_every_budget_that_measures_it(budgets, expected):
    assert status(**budgets) == expected


def test_unexplained_growth_has_its_own_budget():
    def grow(trace):
        for sample in trace["nodes"][0]["devices"][0]["samples"]:
            sample[1] += sample[0] * MIB // 8

    path = edited_sample(grow)
    assert [status(path, max_bytes="1G", max_unexplained=each) for each in ("1M", "1G")] == [1, 0]


def test_incomplete_trace_does_not_pass_even_when_its_leak_is_excused():
    path = edited_sample(
        lambda trace: trace["nodes"][0].update(gaps=[{"code": "x", "message": "Lost."}])
    )
    done = gpuleak("check", path, "--max-bytes", "1G", "--junit", "out.xml")
    assert (done.returncode, done.stderr.splitlines()[-1].endswith("not seen. Lost.")) == (3, True)
    assert ElementTree.parse("out.xml").find("testsuite").get("errors") == "1"


def test_baseline_and_diff_survive_a_rebuild_and_notice_growth(programs, trace):
    def record(name, *flags, arguments=()):
        return trace(programs.build("cases/stale_import", *flags), *arguments).path.rename(name)

    rebuilt, healthy = record("rebuilt.json", "-O0"), record("healthy.json", arguments=["healthy"])

    def halve(trace):
        trace["nodes"][0]["devices"][0]["samples"] = []
        for holding in trace["nodes"][0]["holdings"]:
            holding["peak_bytes"] = 0
            for level in holding["levels"]:
                level[2], level[4] = level[2] // 2, level[4] // 2

    smaller = edited_sample(halve)
    assert [status(rebuilt, baseline=each) for each in (SAMPLE, healthy, smaller)] == [0, 1, 1]
    pairs = [
        (SAMPLE, rebuilt),
        (healthy, rebuilt),
        (rebuilt, healthy),
        (smaller, rebuilt),
        (rebuilt, smaller),
    ]
    diffs = [
        json.loads(gpuleak("diff", *pair, "--format", "json").stdout)["changes"] for pair in pairs
    ]
    assert [each["status"] for (each,) in diffs] == ["same", "new", "gone", "worse", "better"]
    assert "leak, 160 MiB in 40 -> leak, 320 MiB in 40" in gpuleak("diff", smaller, rebuilt).stdout


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("leak:import", 0),
        ("LEAK: ^import$", 0),
        ("leak:^impor$", 1),
        ("leak:stale_*.c$", 0),
        ("leak:^/build/*import", 0),
        ("leak:^build", 1),
        ("leak:^import*import$", 1),
        ("misuse:import", 1),
    ],
)
def test_suppression_patterns(line, expected):
    Path("supp").write_bytes(codecs.BOM_UTF8 + f"# why\r\n\r\n  {line}  \r\n".encode())
    assert status(suppressions=("supp",)) == expected


def test_generated_suppressions_are_appended_work_and_are_listed_as_used_or_not():
    Path("supp").write_text("leak:libold.so")
    assert gpuleak("check", SAMPLE, "--generate-suppressions", "supp").returncode == 1
    done = gpuleak("check", SAMPLE, "--suppressions", "supp")
    assert done.returncode == 0
    assert "suppression unused: leak:libold.so (supp:1)" in done.stderr
    assert "suppression used for 1 finding(s): leak:^" in done.stderr


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("gpuleak.toml", codecs.BOM_UTF8 + b'\r\n\r\nmax-bytes = "1 gib"\r\n'),
        ("gpuleak.toml", "[tool.gpuleak]\nmax_bytes = 1073741824".encode("utf-16")),
        ("pyproject.toml", b'[project]\nname = "x"\n[tool.gpuleak]\nsuppressions = ["supp"]\n'),
    ],
)
def test_settings_are_found_from_a_subfolder_and_the_command_line_wins(monkeypatch, name, content):
    Path(name).write_bytes(content)
    Path("supp").write_text("leak:import")
    Path("unrelated").write_text("leak:unrelated")
    Path(".git").mkdir()
    unrelated = Path("unrelated").resolve()
    monkeypatch.chdir("journals")
    assert (status(), status(max_bytes="1M", suppressions=(unrelated,))) == (0, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '\nmax-byts = "1G"',
            "gpuleak.toml:2: there is no setting `max-byts`. Did you mean `max-bytes`?",
        ),
        (
            '# max-bytes = 1\nmax-bytes = "1,5 Gigs"',
            "gpuleak.toml:2: `1,5 Gigs` is not a valid max-bytes. Did you mean `1.5GiB`?",
        ),
        ("max-bytes = 64MiB", "gpuleak.toml:1: not valid TOML"),
        ("max-count = -1", "gpuleak.toml:1: `-1` is not a valid max-count"),
        ("baseline = 3", "gpuleak.toml:1: a file name is needed"),
        (
            'suppressions = "supp"',
            "supp:2: `laek:import` is no suppression. Did you mean `leak:import`?",
        ),
    ],
)
def test_mistake_names_its_file_its_line_and_the_nearest_valid_form(content, message):
    Path("gpuleak.toml").write_text(content)
    Path("supp").write_text("\nlaek:import")
    with pytest.raises(GpuleakError) as caught:
        status()
    assert message in str(caught.value)


def test_bad_setting_stops_check_before_its_command_runs():
    assert gpuleak("check", "--max-bytes", "lots", "--", "touch", "started").returncode == 2
    assert not Path("started").exists()


def test_junit_and_annotations_point_at_the_users_line(monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", "/src")
    done = gpuleak("check", SAMPLE, "--junit", "out.xml", "--github")
    (annotation,) = (line for line in done.stdout.splitlines() if line.startswith("::"))
    assert annotation.startswith("::error file=tests/programs/cases/stale_import.c,line=25,title=")
    suite = ElementTree.parse("out.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert "stale_import.c:25" in suite.find("testcase/failure").text


def test_budget_for_each_rank_goes_by_the_rank_that_holds_most(tmp_path):
    job = ring_job(tmp_path, 30, 4, leaks=lambda rank: 3 if rank == 2 else 1)
    diagnosis = replace(diagnose(Reducer.start(job.folder, job.run).finish(job.run)), gaps=())
    policies = [load_policy({"max_bytes_per_rank": each}) for each in ("720MiB", "719MiB")]
    assert [rule(diagnosis, each).exit_status for each in policies] == [0, 1]


def test_budget_for_each_step_covers_nothing_without_marks():
    ruling = rule(load(SAMPLE), load_policy({"max_bytes_per_step": "1GiB"}))
    assert (ruling.exit_status, "needs marks" in ruling.reason) == (1, True)


def test_growth_budget_fails_a_run_whose_leak_is_excused():
    done = gpuleak("check", SAMPLE, "--max-bytes", "1G", "--max-growth", "100MiB")
    assert (done.returncode, "over the budget of 100 MiB" in done.stderr) == (1, True)
