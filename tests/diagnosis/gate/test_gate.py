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
from gpuleak.diagnosis.gate.policy import evaluate
from gpuleak.diagnosis.gate.suppressions import parse_suppressions
from gpuleak.reports.presentation import present
from gpuleak.system.units import parse_bytes, parse_rate, parse_seconds
from gpuleak.workflows.reducing.reducer import Reducer
from gpuleak.workflows.settings import load_policy, parse_budget

SAMPLE = RECORDED / "format-1.json"
"""Leaks 320 MiB in 40 mappings, held in the function `import`."""


def status(path=SAMPLE, **options):
    return evaluate(load(path), load_policy(options)).exit_status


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
        ("leak:^import$  # until the next release", 0),
        ("leak:other # import", 1),
        ("leak:stale_import.c:25", 0),
        ("leak:cases/stale_import.c:25\t# why", 0),
        ("leak:stale_*.c:25", 0),
        ("leak:stale_import.c:2", 1),
        ("leak:stale_import.c:26", 1),
        ("leak:import stale_import.c:25", 1),
        ("leak:25", 1),
        ("leak:pid 9195", 1),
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
    assert [evaluate(diagnosis, each).exit_status for each in policies] == [0, 1]


def test_budget_for_each_step_covers_nothing_without_marks():
    gate_result = evaluate(load(SAMPLE), load_policy({"max_bytes_per_step": "1GiB"}))
    assert (gate_result.exit_status, "needs marks" in gate_result.reason) == (1, True)


def test_growth_budget_fails_a_run_whose_leak_is_excused():
    done = gpuleak("check", SAMPLE, "--max-bytes", "1G", "--max-growth", "100MiB")
    assert (done.returncode, "over the budget of 100 MiB" in done.stderr) == (1, True)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 90),
        ("1e3ms", 1),
        ("2 Minutes", 120),
        ("3hrs", 3 * 3600),
        ("1 day", 86400),
        ("2weeks", 14 * 86400),
        ("1h30m", 5400),
        ("1 min 30 secs", 90),
        *((text, None) for text in ("", "1h30", "1 month", "h", "step:10", "-1s")),
    ],
)
def test_durations_as_people_type_them(text, seconds):
    assert parse_seconds(text) == seconds


@pytest.mark.parametrize(
    "text", ["1GiB/day", "1 GiB per Day", "7GiB/week", "1GiB/24h", "2G/2 days"]
)
def test_rate_over_a_longer_period(text):
    assert parse_rate(text) == pytest.approx(1024 * MIB / 86400)


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("max-rate", "1,5 Gigs/day", "Did you mean `1.5GiB/day`?"),
        ("max-bytes", "1,5GB", "Did you mean `1.5GB`?"),
        ("max-bytes", "2 gigabytes", "Did you mean `2GB`?"),
        ("max-rate", "1GiB/month", "day or week"),
        ("max-rate", "1GiB/0s", "day or week"),
        ("max-rate", "2MiB/step", "max-bytes-per-step"),
        ("max-bytes", "1GiB/day", "goes in max-rate"),
        *(("max-bytes", e, "KiB, MiB") for e in ("-1M", "1PiB", "5%", "1,500 Gigs", "8 megabits")),
        ("max-count", "1k", "whole number"),
    ],
)
def test_hint_never_changes_the_meaning(name, text, advice):
    with pytest.raises(GpuleakError) as caught:
        parse_budget(name, text, "here")
    assert advice in str(caught.value)
    assert ("Did you mean" in str(caught.value)) == ("Did you mean" in advice)


@pytest.mark.parametrize(
    ("name", "content", "max_count", "warning"),
    [
        ("gpuleak.toml", "max-count = 1\n[tool.gpuleak]\nmax-bytes = 5", 1, ""),
        ("gpuleak.toml", "max-count = 1\n[tool.gpuleak]\nmax_count = 2", 2, ":1: max-count is ign"),
        ("gpuleak.toml", "\nmax-cont = 1\n[tool.gpuleak]", None, ":2: `max-cont` is ignored"),
        ("gpuleak.toml", "[tool.other]\nmax-count = 1\n[tool.gpuleak]", None, ""),
        ("pyproject.toml", "max-count = 1\n[tool.gpuleak]", None, ":1: `max-count` is ignored"),
        ("pyproject.toml", "[gpuleak]\nmax-count = 1", None, ":1: `gpuleak` is ignored"),
        ("pyproject.toml", '[ "tool" . "gpuleak" ]\nmax-count = 1', 1, ""),
        ("pyproject.toml", "tool = { gpuleak = { max-count = 1 } }", 1, ""),
        ("pyproject.toml", "[tool.other\n", None, ""),
    ],
)
def test_each_key_is_read_or_said_to_be_ignored(capsys, name, content, max_count, warning):
    Path(name).write_text(content)
    assert load_policy({}).max_count == max_count
    said = capsys.readouterr().err
    assert (warning in said, bool(said)) == (True, bool(warning))


def test_dependency_on_gpuleak_does_not_hide_the_settings_above(monkeypatch):
    Path(".git").mkdir()
    Path("gpuleak.toml").write_text("max-count = 1")
    Path("journals/pyproject.toml").write_text('[tool.poetry.dependencies]\ngpuleak = "*"')
    monkeypatch.chdir("journals")
    assert load_policy({}).max_count == 1


def test_mistakes_line_is_not_that_of_a_namesake():
    Path("pyproject.toml").write_text(
        '# [tool.gpuleak]\n[tool.other]\nbaseline = "x"\n[tool.gpuleak]\nbaseline = 3'
    )
    with pytest.raises(GpuleakError, match=r"pyproject\.toml:5: "):
        load_policy({})


@pytest.mark.parametrize("line", ["leaky.c:5", "leaks::add"])
def test_pattern_without_a_type_is_not_taken_for_a_misspelt_type(line):
    with pytest.raises(GpuleakError, match=f"Did you mean `leak:{line}`"):
        list(parse_suppressions(line, "supp"))


@pytest.mark.parametrize(
    "name", ["format-1.json", *(f"{e}.json.gz" for e in ("ucx-random", "openmpi4-stripped"))]
)
def test_every_place_and_holder_that_a_report_prints_suppresses_when_pasted(name):
    diagnosis = load(RECORDED / name)
    finding, shown = diagnosis.findings[0], present(diagnosis).findings[0]
    rows = [(label, text) for label, text in shown.facts if label.endswith(" by")]
    printed = [text for _, text in rows] + [f"{label}    {text}" for label, text in rows]
    printed += (text.rpartition("  ")[2] for _, text in rows)
    printed += (text.split("  ")[1].partition(",")[0] for _, text in rows)
    printed += [shown.brief.rpartition(": ")[2], *(e.text for s in shown.stacks for e in s.frames)]
    assert len(rows) == 2
    suppressions = parse_suppressions("\n".join(f"leak:{each}" for each in printed), "supp")
    assert [each.pattern for each in suppressions if not each.covers(finding)] == []


def test_suppression_of_mpich_goes_on_covering_mvapich():
    (finding,) = load(SAMPLE).findings
    finding = replace(finding, holder=replace(finding.holder, library="MVAPICH"))
    suppressions = parse_suppressions("leak:^MPICH$\nleak:MVAPICH", "supp")
    assert [each.covers(finding) for each in suppressions] == [True, True]
