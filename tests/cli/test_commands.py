"""check, demo and doctor."""

from pathlib import Path

import pytest
from support.commands import MIB, gpuleak, report_of


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("{0} healthy", 0),
        ("{0}", 1),
        ("{0}; exit 9", 1),
        ("{0} healthy; exit 9", 3),
        ("{0} healthy; kill -KILL $$", 3),
        ("true", 3),
    ],
)
def test_check_of_a_command_exits_by_the_contract(programs, script, status):
    script = script.format(programs.build("cases/stale_import"))
    assert gpuleak("check", "--simulate", "--", "sh", "-c", script).returncode == status
    assert not Path("trace.json").exists()


@pytest.mark.parametrize(
    "arguments",
    [[], ["--"], ["a.json", "--", "true"], ["--simulate", "a.json"], ["--", "no-such-program"]],
)
def test_check_with_bad_usage_exits_2(arguments):
    assert gpuleak("check", *arguments).returncode == 2


@pytest.mark.any_driver
def test_demo_finds_its_leak_and_says_when_it_is_simulated(on_gpu):
    done = gpuleak("demo", "-o", "trace.json", *([] if on_gpu else ["--simulate"]))
    report = report_of("trace.json")
    (finding,) = report["findings"]
    assert (done.returncode, finding["verdict"], finding["bytes"]) == (0, "leak", 640 * MIB)
    assert (finding["owner"]["site"]["function"], finding["holder"]["site"]["function"]) == (
        "produce",
        "consume",
    )
    assert report["simulated"] == done.stdout.startswith("SIMULATED") == (not on_gpu)


def test_demo_falls_back_to_the_stand_in_when_no_gpu_is_visible(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert gpuleak("demo").stdout.startswith("SIMULATED")
    assert report_of("trace.json")["findings"][0]["verdict"] == "leak"


@pytest.mark.any_driver
def test_doctor_tries_tracing_and_says_what_to_do_about_the_rest(on_gpu):
    done = gpuleak("doctor")
    text = " ".join(done.stdout.split())
    assert done.returncode == 0
    assert "ok Tracing found a deliberate leak" in text
    assert ("limited Driver" in text) == ("`run --simulate` works here" in text)
    assert not on_gpu or "ok NVML" in text


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("re", {"recover", "redact", "report"}),
        ("report --format m", {"markdown"}),
        ("check --max-r", {"--max-rate"}),
    ],
)
def test_shell_completion(monkeypatch, words, offered):
    monkeypatch.setenv("_GPULEAK_COMPLETE", "bash_complete")
    monkeypatch.setenv("COMP_WORDS", f"gpuleak {words}")
    monkeypatch.setenv("COMP_CWORD", str(len(words.split())))
    assert {line.partition(",")[2] for line in gpuleak().stdout.splitlines()} == offered
