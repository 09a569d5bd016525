"""`run --wait`, for processes that outlive the command."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from support.commands import GPULEAK, MIB, gpuleak, report_of

from gpuleak.system import procfs


def daemon(command):
    """A command that exits 4, and leaves a daemon that runs `command` once "go" exists."""
    script = f"until [ -e go ]; do sleep 0.05; done; {command}"
    return ["sh", "-c", f"setsid sh -c '{script}' >/dev/null 2>&1 & echo $! >pid; exit 4"]


@pytest.fixture(autouse=True)
def end_daemon():
    yield
    Path("go").touch()


def daemon_runs():
    return bool(procfs.read_command(int(Path("pid").read_text())))


def start_waiting(*command):
    run = [*GPULEAK, "run", "--simulate", "--wait", "--", *command]
    job = subprocess.Popen(run, stderr=subprocess.PIPE, text=True)
    assert any("waiting for" in line for line in job.stderr)
    return job


def test_daemon_that_starts_its_work_after_the_command_is_traced_to_its_end(programs):
    job = start_waiting(*daemon(programs.build("cases/stale_import")))
    Path("go").touch()
    job.communicate(timeout=120)
    report = report_of("trace.json")
    assert (job.returncode, report["gaps"], report["findings"][0]["bytes"]) == (4, (), 320 * MIB)


def test_signal_ends_the_wait_and_not_the_daemon():
    job = start_waiting(*daemon("true"))
    os.kill(job.pid, signal.SIGTERM)
    job.communicate(timeout=120)
    assert (job.returncode, report_of("trace.json")["exit_status"], daemon_runs()) == (4, 4, True)


@pytest.mark.parametrize(
    ("options", "phrase"), [([], "add --wait"), (["--wait-limit=0.2s"], "are left running")]
)
def test_daemon_that_is_not_waited_for_is_mentioned_and_left_running(options, phrase):
    done = gpuleak("run", *options, "--", *daemon("true"))
    assert (done.returncode, phrase in done.stderr, daemon_runs()) == (4, True, True)
