"""A long run's reducer moves to a process of its own. Here it moves at once."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import report_of, wait_for

from gpuleak.system import procfs
from gpuleak.workflows.reducing.own_process import NAME

_AT_ONCE = """
from gpuleak.cli.main import main
from gpuleak.workflows.reducing import background
background.IN_THREAD_S = 0
main()
"""
_KEPT = 30


@pytest.fixture
def running(programs):
    """gpuleak and its reducer's pid, while a job that has made all its calls waits for a line."""
    script = f"{programs.build('benchmarks/many_stacks')} 1 {_KEPT}; echo; read line; exit 4"
    command = [sys.executable, "-c", _AT_ONCE, "run", "--simulate", "--", "sh", "-c", script]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as tool:

        def reducers():
            family = procfs.family(tool.pid)
            return [pid for pid in family if procfs.read_text(f"/proc/{pid}/comm") == NAME]

        tool.stdout.readline()
        yield tool, *wait_for(reducers)


def assert_is_whole():
    report = report_of("trace.json")
    (balance,) = (each for each in report["balances"] if each["kind"] == "device-memory")
    assert (report["exit_status"], balance["opens"], report["gaps"]) == (4, _KEPT, ())


def test_it_outlasts_a_schedulers_signal_and_makes_the_trace(running):
    tool, reducer = running
    os.kill(reducer, signal.SIGTERM)
    assert "failed" not in tool.communicate("\n")[1]
    assert (tool.returncode, procfs.read_stat(reducer)) == (4, None)
    assert_is_whole()


def test_its_death_is_reported_at_once_and_made_up_for(running):
    tool, reducer = running
    os.kill(reducer, signal.SIGKILL)
    assert any("its process was killed" in line for line in tool.stderr)
    tool.communicate("\n")
    assert tool.returncode == 4
    assert_is_whole()


def test_it_ends_when_gpuleak_is_killed_and_leaves_the_journals(running):
    tool, reducer = running
    start_ticks = procfs.read_stat(reducer).start_ticks
    wait_for(Path("trace.json.journals").exists)
    tool.kill()
    wait_for(lambda: not procfs.is_running(reducer, start_ticks))
    assert Path("trace.json.journals/run.json").exists()
