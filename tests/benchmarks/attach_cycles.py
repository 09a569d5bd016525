"""Attaches to a busy program and detaches again, many times."""

import os
import time
from pathlib import Path

from benchmarks import measuring
from support.commands import wait_for
from support.running import hook_threads, running, standin_environment

from gpuleak.attach.injection import Injection
from gpuleak.attach.targets import read_target
from gpuleak.system.journal_folder import JournalFolder

_CYCLES = 200
_STAY_S = 0.05


def cycle(pid):
    folder = JournalFolder.create(["busy"], True, Path(), attached=True)
    hook = Injection(read_target(pid), folder)
    hook.start()
    time.sleep(_STAY_S)
    hook.end_at(1)
    wait_for(lambda: not hook_threads(pid))
    assert list(hook.journal.glob("*.calls"))
    folder.remove()


def main(_rounds):
    program = measuring.programs().build("hazards/busy")
    has_gpu = Path("/dev/nvidiactl").exists()
    environment = os.environ if has_gpu else standin_environment()
    with running([program], environment) as attached:
        began = time.monotonic()
        for _ in range(_CYCLES):
            cycle(attached.pid)
        seconds = time.monotonic() - began
    with running([program], environment) as alone:
        time.sleep(min(seconds, 10))
    measuring.heading(
        "Five busy threads" + " on the stand-in" * (not has_gpu), "Longest hold-up, ms"
    )
    measuring.row(f"{_CYCLES} attaches and detaches", f"{float(attached.rest) * 1000:.1f}")
    measuring.row("Left alone", f"{float(alone.rest) * 1000:.1f}")
