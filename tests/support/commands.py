"""Runs gpuleak as a user would."""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.reports.json import as_plain_data
from gpuleak.system import procfs
from gpuleak.trace.reader import read_trace

GPULEAK = [sys.executable, "-m", "gpuleak"]
MIB = 1 << 20


class Traced(NamedTuple):
    done: subprocess.CompletedProcess
    path: Path
    report: dict


def gpuleak(*arguments, **options):
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": 120, **options}
    done = subprocess.run([*GPULEAK, *map(str, arguments)], **options)
    assert "Traceback" not in str(done.stderr), done.stderr
    return done


def report_of(path):
    return as_plain_data(diagnose(read_trace(path)))


def wait_for(condition, timeout_s=30):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "the awaited thing never happened"
        time.sleep(0.01)
    return value


def samplers_among(pids):
    return [pid for pid in pids if "sampler.main" in str(procfs.read_command(pid))]
