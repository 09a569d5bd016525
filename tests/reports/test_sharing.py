"""Markdown, CSV, Perfetto and redaction, and that a trace's text stays text in them."""

import csv
import io
import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support.commands import MIB, gpuleak, report_of
from support.recorded import HOSTILE, RECORDED, edited_sample, hostile_sample

SAMPLE = RECORDED / "format-1.json"


def shown(path, form, *options):
    done = gpuleak("report", path, "--format", form, *options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_markdown_has_what_a_bug_report_needs():
    def add_setup(trace):
        trace["command"] = ["mpirun", "./my app"]
        trace["modules"].append({"path": "/opt/libucp.so.0", "version": "1.22.0"})
        trace["nodes"][0]["processes"][0]["settings"] = {"UCX_TLS": "self,sm"}

    text = shown(edited_sample(add_setup), "markdown")
    for phrase in (
        "**Simulated.**",
        "Leak: 320 MiB stranded",
        "| UCX | 1.22.0 |",
        "UCX_TLS=self,sm",
    ):
        assert phrase in text
    assert "mpirun './my app'" in text
    assert "correlation 1.00" in text


def test_markdown_renders_no_markup_from_the_trace():
    text = shown(hostile_sample(), "markdown")
    page = MarkdownIt().enable("table").render(text)
    assert "&lt;img" in page
    assert not any(tag in page for tag in ("<img", "<script", "<a ", "\x1b"))
    assert page.count("<pre>") == 5


def test_csv_has_a_row_a_finding_and_no_formula():
    (row,) = csv.DictReader(io.StringIO(shown(SAMPLE, "csv")))
    assert (row["verdict"], row["bytes"], row["owner_line"], row["simulated"]) == (
        "leak",
        str(320 * MIB),
        "25",
        "True",
    )
    rows = list(csv.reader(io.StringIO(shown(hostile_sample(), "csv"))))
    assert [cell for row in rows for cell in row if cell.startswith("'=")]
    assert not [
        cell
        for row in rows
        for cell in row
        if cell.startswith(("=", "+", "-", "@")) or "\x1b" in cell
    ]


def test_perfetto_counters_follow_the_leak():
    events = json.loads(shown(SAMPLE, "perfetto"))["traceEvents"]
    tracks = {}
    for event in (each for each in events if each["ph"] == "C"):
        tracks.setdefault(event["name"].split()[0], []).append(event["args"]["bytes"])
    growth = {name: max(sizes) - sizes[0] for name, sizes in tracks.items()}
    assert growth == dict.fromkeys(("NVML", "Held", "stranded-ipc-mapping"), 320 * MIB)
    assert [each["name"] for each in events if each["ph"] == "X"] == [
        "leak: 320 MiB stranded in 40 IPC mappings"
    ]


def test_ci_log_and_junit_obey_nothing_from_the_trace():
    path = hostile_sample()
    done = gpuleak(
        "check", path, "-v", "--github", "--junit", "out.xml", "--generate-suppressions", "supp"
    )
    log = (
        done.stdout
        + done.stderr
        + gpuleak("diff", path, SAMPLE).stdout
        + gpuleak("watch", path).stdout
    )
    commands = [line for line in log.splitlines() if line.lstrip().startswith("::")]
    assert [line.split()[0] for line in commands] == ["::error", "::error"]
    assert "\x1b" not in log
    assert "<img" in ElementTree.parse("out.xml").find("testsuite/testcase/failure").text
    assert len(Path("supp").read_text().splitlines()) == 2


def test_printed_command_is_quoted_for_a_shell():
    words = ["./app", "$(reboot)", "a;b", "it's"]
    text = gpuleak("report", "-v", edited_sample(lambda trace: trace.update(command=words))).stdout
    (line,) = (each for each in text.splitlines() if each.startswith("Command"))
    assert shlex.split(line)[1:] == words
    assert "'$(reboot)'" in line
    assert HOSTILE not in text


@pytest.mark.parametrize("route", ["trace", "markdown"])
def test_redaction_removes_names_and_paths_and_keeps_the_finding(route):
    def personalise(trace):
        trace["command"] = [
            "mpirun",
            "-H",
            "login7,other9",
            "/home/ada/secret project/app",
            "--in=/data/secret/x.h5",
            "ada-run",
        ]
        trace["modules"][0]["path"] = "/home/ada/secret project/stale_import"
        trace["frames"][0].update(source="password = 1")
        trace["nodes"][0].update(
            host="login7.lab.example", gaps=[{"code": "x", "message": "login7 lost /secret/a"}]
        )

    path = edited_sample(personalise)
    if route == "trace":
        assert gpuleak("redact", path, "-o", "public.json").returncode == 0
        text = Path("public.json").read_text()
        before, after = (report_of(each)["findings"][0] for each in (path, "public.json"))
        assert (after["id"], after["bytes"]) == (before["id"], before["bytes"])
    else:
        text = shown(path, "markdown", "--redact")
    assert "stale_import.c" in text
    for secret in ("ada", "secret", "login7", "other9", "lab.example", "/src", "password", "5151"):
        assert secret not in text.replace("unreadable", "")


@pytest.mark.parametrize(
    ("words", "start", "notice"),
    [
        ("-o r.xml", "SIMULATED", "check --junit"),
        ("-o r.json.gz", "SIMULATED", "as plain text"),
        ("-o r.txt", "SIMULATED", ""),
        ("--format csv -o r.xml", "id,", ""),
    ],
)
def test_ending_that_names_no_format_gets_text_and_a_word_about_it(words, start, notice):
    done = gpuleak("report", SAMPLE, *words.split())
    assert (done.returncode, notice in done.stderr, bool(done.stderr)) == (0, True, bool(notice))
    assert Path(words.split()[-1]).read_text().startswith(start)
