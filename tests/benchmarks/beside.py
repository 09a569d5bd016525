"""What gpuleak's own processes take from a node, once a job of 8 processes has settled."""

import os
import subprocess
import time
from pathlib import Path

from benchmarks import measuring
from benchmarks.measuring import processor_seconds, proportional_bytes
from support.commands import GPULEAK, samplers_among

from gpuleak.system import procfs
from gpuleak.workflows.reducing.own_process import NAME

_SETTLING_S, _WINDOW_S = 22, 12


def own_processes(gpuleak):
    family = procfs.family(gpuleak)
    reducers = [pid for pid in family if procfs.read_text(f"/proc/{pid}/comm") == NAME]
    return {"gpuleak and the reducer": [gpuleak, *reducers], "The sampler": samplers_among(family)}


def main(rounds):
    pause_ms = (_SETTLING_S + _WINDOW_S * (rounds + 1)) * 1000 // 1400
    pair = f"{measuring.programs().build('hazards/long_job')} 4 {pause_ms} & "
    command = [*GPULEAK, "run", "--simulate", "--", "sh", "-c", f"{pair * 4} wait"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            time.sleep(_SETTLING_S)
            shares = {name: [] for name in own_processes(job.pid)}
            for _ in range(rounds):
                pids = (pid for each in own_processes(job.pid).values() for pid in each)
                before = {pid: processor_seconds(pid) for pid in pids}
                time.sleep(_WINDOW_S)
                for name, pids in own_processes(job.pid).items():
                    used_s = sum(processor_seconds(pid) - before.get(pid, 0) for pid in pids)
                    shares[name].append(100 * used_s / _WINDOW_S)
            measuring.heading("Process", "% of a core", "Memory, MB")
            for name, pids in own_processes(job.pid).items():
                size_mb = sum(map(proportional_bytes, pids)) / 1e6
                measuring.row(name, measuring.spread(shares[name], 1), round(size_mb))
        finally:
            Path("stop").touch()
    assert job.returncode == os.EX_OK
