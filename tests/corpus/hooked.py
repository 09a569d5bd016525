"""Plays a job for real: through the hook and the sampler, on the stand-in driver."""

import tempfile
from pathlib import Path

from gpuleak.workflows.run import run_job


def hooked_trace(job, player):
    """`player` is tests/programs/corpus_player.c, built."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(rank)) for rank in range(job.ranks)]
        for file, steps in zip(files, job.scripts(), strict=True):
            file.write_text("".join(" ".join(map(str, step)) + "\n" for step in steps))
        outcome = run_job([str(player), job.form, *map(str, files)], None, simulate=True)
    assert outcome.exit_status == 0, job
    return outcome.trace
