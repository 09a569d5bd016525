"""The sampler learns of a journal's end without asking again and again."""

import select
import subprocess
from pathlib import Path

from support.commands import gpuleak, samplers_among, wait_for
from support.running import standin_environment

from gpuleak.sampler import process_watcher
from gpuleak.sampler.process_watcher import ProcessWatcher
from gpuleak.system import procfs
from gpuleak.system.installation import hook_path


def test_death_rings_the_alarm_and_a_living_process_is_not_polled(programs, monkeypatch):
    watcher, asked = ProcessWatcher(Path("journals")), []
    is_being_written = process_watcher.is_being_written
    monkeypatch.setattr(
        process_watcher,
        "is_being_written",
        lambda *known: asked.append(0) or is_being_written(*known),
    )
    hooked = {"LD_PRELOAD": str(hook_path()), "GPULEAK_JOURNALS": str(Path("journals").absolute())}
    program = programs.build("hazards/leaks_until_told")
    with subprocess.Popen(program, stdin=subprocess.PIPE, env=standin_environment() | hooked):
        wait_for(lambda: watcher.take_arrivals() and len(watcher.living) == 2)
        assert (watcher.take_deaths(), asked) == ([], [])
        assert select.select([watcher.alarm], [], [], 0)[0] == []
        names = set(watcher.living)
    deaths = []
    while len(deaths) < 2:
        assert select.select([watcher.alarm], [], [], 30)[0]
        deaths += watcher.take_deaths()
    assert (set(deaths), watcher.living) == (names, {})


def test_sampler_that_was_started_early_ends_if_the_job_cannot_start():
    assert gpuleak("run", "--", "./absent").returncode == 127

    def is_left(pid):
        return Path(f"/proc/{pid}/cwd").resolve() == Path.cwd()

    wait_for(lambda: not any(map(is_left, samplers_among(procfs.all_pids()))))
