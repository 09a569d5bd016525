import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from support.commands import GPULEAK, MIB, gpuleak
from support.recorded import RECORDED

SAMPLE = RECORDED / "format-1.json"
TRACES = sorted(RECORDED.glob("*.json*"))


def on_terminal(*arguments, **variables):
    terminal, far_end = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "80", "NO_COLOR": "", **variables}
    subprocess.run([*GPULEAK, *arguments], stdout=far_end, env=environment, check=True)
    text = os.read(terminal, 1 << 16).decode()
    os.close(terminal)
    os.close(far_end)
    return text


def test_text_has_the_verdict_both_parties_and_the_chart():
    text = gpuleak("report", SAMPLE).stdout
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert lines[0].startswith("SIMULATED")
    assert lines[1].startswith("LEAK 320 MiB stranded in 40 IPC mappings, growing")
    freed, held = (line for line in lines if line.startswith(("Freed by", "Held by")))
    assert freed.endswith("main stale_import.c:25")
    assert held.endswith("import stale_import.c:11")
    assert "• NVML ░ held open correlation 1.00" in lines
    assert "\x1b" not in text


@pytest.mark.parametrize(
    "path",
    [each for each in TRACES if each.name.endswith("random.json.gz") or each == SAMPLE],
    ids=str,
)
def test_usual_report_fits_one_screen(path):
    lines = gpuleak("report", path).stdout.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_colour_is_for_terminals_that_want_it():
    assert "\x1b[" in on_terminal("report", SAMPLE)
    assert "\x1b" not in on_terminal("report", SAMPLE, NO_COLOR="1")


def test_output_that_cannot_take_unicode_gets_ascii():
    text = gpuleak("report", SAMPLE, env={**os.environ, "PYTHONIOENCODING": "ascii"}).stdout
    assert "* NVML   # held open" in text


def test_verbose_gives_whole_stacks():
    assert "start_peer" not in gpuleak("report", SAMPLE).stdout
    assert "start_peer  /src/tests/programs/case.h:" in gpuleak("report", "-v", SAMPLE).stdout


def test_opens_and_closes_wait_for_verbose():
    assert "left open" not in gpuleak("report", SAMPLE).stdout
    text = " ".join(gpuleak("report", "-v", SAMPLE).stdout.split())
    assert "IPC mappings opens closes in shutdown left open pid 9195 40 40 0 0" in text


def test_json_keeps_its_contract():
    report = json.loads(gpuleak("report", SAMPLE, "--format", "json").stdout)
    head = {name: report[name] for name in ("schema_version", "simulated", "complete", "gaps")}
    assert head == {"schema_version": 1, "simulated": True, "complete": True, "gaps": []}
    growth = report["growth"]
    assert (
        growth["observed_bytes"]
        == growth["explained_bytes"] + growth["unexplained_bytes"]
        == 320 * MIB
    )
    assert [(each["host"], each["growth"]) for each in report["devices"]] == [("node", growth)]
    (finding,) = report["findings"]
    assert {"id", "kind", "verdict", "memory", "bytes", "count", "remedies"} <= finding.keys()
    for attribution in (finding["holder"], finding["owner"]):
        assert attribution["library"] == "stale_import"
        assert attribution["processes"][0].keys() == {"host", "pid", "rank"}
        assert {"function", "file", "line", "module"} <= attribution["stack"][0].keys()


@pytest.mark.parametrize("options", [[], ["-v"], ["--format", "json"]])
def test_text_from_a_trace_stays_text(options):
    hostile = json.dumps("[red]\x1b[2J\x9b\u202e:smile:\nLEAK")[1:-1]
    text = SAMPLE.read_text().replace('"import"', f'"{hostile}"').replace("Simulated GPU", hostile)
    Path("hostile.json").write_text(text)
    shown = gpuleak("report", "hostile.json", *options).stdout
    assert "[red]" in shown
    assert ":smile:" in shown
    assert not set(shown) & set("\x1b\x9b\u202e")
    assert sum(line.startswith("LEAK") for line in shown.splitlines()) <= 1


def test_report_goes_to_a_file_but_never_over_a_trace():
    Path("trace.json").write_bytes(SAMPLE.read_bytes())
    assert gpuleak("report", "-o", "report.txt").returncode == 0
    assert Path("report.txt").read_text() == gpuleak("report").stdout
    assert gpuleak("report", "--format", "json", "-o", "trace.json").returncode == 2
    assert Path("trace.json").read_bytes() == SAMPLE.read_bytes()


def test_reader_that_leaves_early_does_not_change_the_status():
    reading, writing = os.pipe()
    os.close(reading)
    done = gpuleak("check", SAMPLE, capture_output=False, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, "check failed" in done.stderr) == (1, True)
