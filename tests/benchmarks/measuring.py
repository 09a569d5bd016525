"""What the benchmarks share."""

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from support.commands import GPULEAK
from support.programs import Programs

from gpuleak.system import procfs

TRACED = [*GPULEAK, "run", "-o", "trace.json", "--"]
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
SANITIZED = [CUDA / "bin/compute-sanitizer", "--leak-check", "full"]


def programs():
    return Programs(Path(tempfile.mkdtemp(dir=".")).absolute())


def processor_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((each / "schedstat").read_text().split()[0]) for each in tasks) / 1e9


def proportional_bytes(pid):
    """With a share of each shared page, since some of gpuleak's processes are forks."""
    return int(procfs.read_text(f"/proc/{pid}/smaps_rollup").partition("Pss:")[2].split()[0]) << 10


def alternate(variants, rounds):
    """Each variant's figures. They take turns in a rotating order, so drift hits all alike."""
    figures, names = {name: [] for name in variants}, list(variants)
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            figures[name].append(variants[name]())
    return figures


def spread(figures, digits=0, dash="-"):
    middle, low, high = statistics.median(figures), min(figures), max(figures)
    return f"{middle:.{digits}f} ({low:.{digits}f}{dash}{high:.{digits}f})"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def run(command, environment=None, check=True):
    Path("trace.json").unlink(missing_ok=True)
    done = subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, errors="replace"
    )
    if check and done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done


def seconds_of(command, environment=None):
    began = time.perf_counter()
    run(command, environment)
    return time.perf_counter() - began


def with_cupti_tracer(built, environment):
    flags = (f"-I{CUDA}/include", f"-L{CUDA}/lib64", f"-Wl,-rpath,{CUDA}/lib64", "-lcupti")
    tracer = built.library("benchmarks/cupti_tracer", *flags, link_driver=False)
    return {**environment, "CUDA_INJECTION64_PATH": str(tracer)}
