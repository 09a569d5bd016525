"""Kills one of a run's processes at a random moment, and checks what the trace then says."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from gpuleak.system import procfs
from support.commands import GPULEAK, gpuleak, report_of, samplers_among, wait_for

VICTIMS = ("rank", "sampler", "gpuleak")


def build_counter(programs):
    """A command that makes up to a million calls a second, so that checkpoints come early."""
    driver = programs.instant_driver()
    return ["env", f"LD_LIBRARY_PATH={driver}", programs.build("hazards/counts_calls")]


def kill_round(counter, folder, victim, seed, longest_s):
    count_file, trace = folder / "count", folder / "trace.json"
    count_file.write_bytes(bytes(16))
    command = [*GPULEAK, "run", "--simulate", "--journal-dir", ".", "--", *counter, "count"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, cwd=folder, **pipes) as tool:
        rank = int(tool.stdout.readline())
        (sampler,) = samplers_among(procfs.family(tool.pid))
        time.sleep(random.Random(seed).uniform(0, longest_s))
        os.kill({"rank": rank, "sampler": sampler, "gpuleak": tool.pid}[victim], signal.SIGKILL)
        time.sleep(0.05)
        with open(count_file, "r+b") as file:
            os.pwrite(file.fileno(), b"\1", 8)
        output = tool.stdout.read()
    assert output == (b"" if victim == "rank" else b"done\n")
    assert tool.returncode == (0 if victim == "sampler" else -9)
    if victim == "gpuleak":
        wait_for(lambda: not (stat := procfs.read_stat(sampler)) or not stat.is_alive)
        assert gpuleak("recover", folder, "-o", trace).returncode == 0
    report = report_of(trace)
    surplus = report["call_count"] - int.from_bytes(count_file.read_bytes()[:8], "little")
    # The kill may fall between the hook's record and the program's own count.
    assert surplus in ((0, 1) if victim == "rank" else (0,)), (victim, seed, surplus)
    expected_gaps = [True] if victim == "sampler" else []
    assert ["The sampler stopped" in each for each in report["gaps"]] == expected_gaps, report[
        "gaps"
    ]
    assert not report["findings"]
    return report["call_count"]


def kill_round_in(parent, counter, seed, longest_s):
    folder = Path(parent, f"round-{seed}")
    folder.mkdir()
    return kill_round(counter, folder, VICTIMS[seed % len(VICTIMS)], seed, longest_s)
