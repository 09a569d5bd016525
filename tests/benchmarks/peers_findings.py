"""What each tool says about the leaking runs."""

import os
import re
import sys
from pathlib import Path

from benchmarks import measuring
from support.recorded import TESTS
from support.ring import build_ring, mpi_environment, prefix_of, ring_command

# Every process keeps a history, and says what is allocated each time that the producer steps.
_WITH_HISTORY = """
import atexit, torch
torch.cuda.memory._record_memory_history()
def live():
    blocks = (b for s in torch.cuda.memory._snapshot()["segments"] for b in s["blocks"])
    return [b for b in blocks if b["state"] == "active_allocated" and b["size"] > 1 << 20]
most, empty_cache = [], torch.cuda.empty_cache
def noting():
    empty_cache()
    most[:] = max(most, live(), key=len)
torch.cuda.empty_cache = noting
def report():
    frames = (f for b in most for f in b["frames"] if "share" in f["filename"])
    lines = {f"{f['name']}:{f['line']}" for f in frames}
    print(f"history: {sum(b['size'] for b in most) >> 20} MiB live, made at {sorted(lines)}")
atexit.register(report)
"""


def said(command, environment, pattern):
    done = measuring.run(command, environment, check=False)
    lines = re.findall(pattern, done.stdout + done.stderr)
    return "; ".join(" ".join(each.split()) for each in dict.fromkeys(lines)) or "nothing"


def main(_rounds):
    build_ring(Path())
    built = measuring.programs()
    ring = ring_command("openmpi5")
    share = [sys.executable, TESTS / "programs/workloads/torch_share.py", "consumer-keeps"]
    measuring.heading("Leaking run", "Tool", "It says")
    for name, command, sanitized, environment in (
        (
            "ring",
            ring,
            [*ring[:-1], *measuring.SANITIZED, ring[-1]],
            mpi_environment(prefix_of("openmpi5")),
        ),
        ("torch_share", share, [*measuring.SANITIZED, *share], os.environ),
    ):
        with_tracer = measuring.with_cupti_tracer(built, environment)
        for tool, arguments in {
            "gpuleak": ([*measuring.TRACED, *command], environment, r"LEAK .*|Held by .*"),
            "compute-sanitizer": (sanitized, environment, r"LEAK SUMMARY.*"),
            "CUPTI tracer": (command, with_tracer, r"tracer: .*"),
        }.items():
            measuring.row(name, tool, said(*arguments))
    source = Path(share[1]).read_text()
    Path("share.py").write_text(source.replace("import torch\n", f"exec({_WITH_HISTORY!r})\n", 1))
    command = [sys.executable, "share.py", "consumer-keeps"]
    measuring.row("torch_share", "memory history", said(command, None, r"history: .*"))
