"""Plays a job for real: through the hook and the sampler, on the stand-in driver."""

import tempfile
from pathlib import Path

from gpuleak.workflows.run import run_job

_ROOM_MIB = 72 * 1024


def _peak_mib(steps):
    sizes, level, peak = {}, 0, 0
    for verb, slot, _, size in steps:
        if verb != "work":
            level += sizes.setdefault(slot, size) * (1 if verb == "hold" else -1)
            peak = max(peak, level)
    return peak


def hooked_trace(job, player):
    """`player` is tests/programs/corpus_player.c, built."""
    scripts = list(job.scripts())
    # The largest jobs would fill the stand-in's device.
    divisor = 1 + sum(map(_peak_mib, scripts)) // _ROOM_MIB
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(rank)) for rank in range(job.ranks)]
        for file, steps in zip(files, scripts, strict=True):
            lines = (f"{verb} {a} {b} {-(-size // divisor)}\n" for verb, a, b, size in steps)
            file.write_text("".join(lines))
        outcome = run_job([str(player), job.form, *map(str, files)], None, simulate=True)
    assert outcome.exit_status == 0, job
    return outcome.trace
