"""What gpuleak's own two processes take from a node, once a job of 8 processes has settled."""

import os
import subprocess
import time
from pathlib import Path

from benchmarks import measuring
from support.commands import GPULEAK, samplers_among

from gpuleak.system import procfs

_SETTLING_S, _WINDOW_S = 22, 12


def processor_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in tasks) / 1e9


def main(rounds):
    pause_ms = (_SETTLING_S + _WINDOW_S * (rounds + 1)) * 1000 // 1400
    pair = f"{measuring.programs().build('hazards/long_job')} 4 {pause_ms} & "
    command = [*GPULEAK, "run", "--simulate", "--", "sh", "-c", f"{pair * 4} wait"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
        try:
            time.sleep(_SETTLING_S)
            (sampler,) = samplers_among(procfs.family(job.pid))
            pids = {"gpuleak, with the reducer": job.pid, "The sampler": sampler}
            shares = {name: [] for name in pids}
            for _ in range(rounds):
                before = {name: processor_seconds(pid) for name, pid in pids.items()}
                time.sleep(_WINDOW_S)
                for name, pid in pids.items():
                    shares[name].append(100 * (processor_seconds(pid) - before[name]) / _WINDOW_S)
            measuring.heading("Process", "% of a core", "Memory, MB")
            for name, pid in pids.items():
                size_kb = int(procfs.read_status(pid)["VmRSS"].split()[0])
                measuring.row(name, measuring.spread(shares[name], 1), round(size_kb * 1024 / 1e6))
        finally:
            Path("stop").touch()
    assert job.returncode == os.EX_OK
