"""The sampler learns of a journal's end without asking again and again."""

import select
import subprocess
from pathlib import Path
from types import SimpleNamespace

from support.commands import gpuleak, samplers_among, wait_for
from support.running import standin_environment

from gpuleak.sampler import process_watcher
from gpuleak.sampler.process_watcher import ProcessWatcher
from gpuleak.system import procfs
from gpuleak.system.installation import hook_path
from gpuleak.system.journal_status import status_without_hook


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


def test_thousands_of_ended_journals_are_listed_less_often_and_none_is_missed(monkeypatch):
    def add_journal(pid):
        Path(f"journals/1-{pid}-1-0").mkdir(parents=True)
        Path(f"journals/1-{pid}-1-0/status").write_bytes(status_without_hook(1, 2))

    now_s = [100.0]
    monkeypatch.setattr(process_watcher, "time", SimpleNamespace(monotonic=lambda: now_s[0]))
    monkeypatch.setattr(ProcessWatcher, "_watch", lambda *_: None)
    watcher = ProcessWatcher(Path("journals"))

    def arrivals_after(seconds, *pids, asks_all=False):
        now_s[0] += seconds
        for pid in pids:
            add_journal(pid)
        return len(watcher.take_arrivals(asks_all))

    assert [arrivals_after(0.001, pid) for pid in (1, 2)] == [1, 1]
    assert (arrivals_after(0.001, *range(3, 1001)), arrivals_after(0.001, 1001)) == (998, 1)
    assert (arrivals_after(0.01, 1002), arrivals_after(0.05)) == (0, 1)
    assert arrivals_after(0, 1003, asks_all=True) == 1


def test_sampler_that_was_started_early_ends_if_the_job_cannot_start():
    assert gpuleak("run", "--", "./absent").returncode == 127

    def is_left(pid):
        return Path(f"/proc/{pid}/cwd").resolve() == Path.cwd()

    wait_for(lambda: not any(map(is_left, samplers_among(procfs.all_pids()))))
