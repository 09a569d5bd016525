"""The sampler learns of a journal's end without asking again and again."""

import select
import subprocess
from pathlib import Path

from support.commands import gpuleak, samplers_among, wait_for
from support.running import standin_environment

from gpuleak.sampler import process_watcher as roll_call
from gpuleak.sampler.process_watcher import RollCall
from gpuleak.system import procfs
from gpuleak.system.installation import hook_path


def test_death_rings_the_alarm_and_a_living_process_is_not_polled(programs, monkeypatch):
    roll, asked = RollCall(Path("journals")), []
    is_being_written = roll_call.is_being_written
    monkeypatch.setattr(
        roll_call, "is_being_written", lambda *known: asked.append(0) or is_being_written(*known)
    )
    hooked = {"LD_PRELOAD": str(hook_path()), "GPULEAK_JOURNALS": str(Path("journals").absolute())}
    program = programs.build("hazards/leaks_until_told")
    with subprocess.Popen(program, stdin=subprocess.PIPE, env=standin_environment() | hooked):
        wait_for(lambda: roll.take_arrivals() and len(roll.living) == 2)
        assert (roll.take_deaths(), asked) == ([], [])
        assert select.select([roll.alarm], [], [], 0)[0] == []
        names = set(roll.living)
    deaths = []
    while len(deaths) < 2:
        assert select.select([roll.alarm], [], [], 30)[0]
        deaths += roll.take_deaths()
    assert (set(deaths), roll.living) == (names, {})


def test_sampler_that_was_started_early_ends_if_the_job_cannot_start():
    assert gpuleak("run", "--", "./absent").returncode == 127

    def is_left(pid):
        return Path(f"/proc/{pid}/cwd").resolve() == Path.cwd()

    wait_for(lambda: not any(map(is_left, samplers_among(procfs.all_pids()))))
