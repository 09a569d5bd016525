"""Kills, full disks and damaged journals: the job is unharmed, and the report is true."""

import io
import os
import random
import re
import subprocess
from pathlib import Path

import pytest
from support.commands import GPULEAK, gpuleak, report_of
from support.histories import churning_job, ring_job
from support.kills import build_counter, kill_round_in
from support.synthetic import MIB

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.journal import node
from gpuleak.ledger import cancelling
from gpuleak.reports.text import write_text
from gpuleak.trace.reader import decode_trace
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.reducing.reducer import Reducer


@pytest.mark.parametrize("seed", range(6))
def test_every_completed_call_is_counted_once_whoever_is_killed(programs, tmp_path, seed):
    assert kill_round_in(tmp_path, build_counter(programs), seed, 2 if seed > 2 else 0.2) > 0


def test_reducer_that_falls_behind_stops_the_recording_and_not_the_job(programs):
    driver = programs.instant_driver()
    loop = programs.build("benchmarks/call_loop", link_driver=False)
    script = f"""kill -STOP $PPID; LD_LIBRARY_PATH={driver} {loop} event 1 2500000 5
        du -sm $GPULEAK_JOURNALS; kill -CONT $PPID"""
    done = gpuleak("run", "--simulate", "sh", "-c", script)
    assert (done.returncode, 200 < int(done.stdout.split()[1]) <= 244) == (0, True)
    report = report_of("trace.json")
    (gap,) = report["gaps"]
    lost = int(re.search(r"losing (\d+) calls: its journal grew faster", gap)[1])
    assert report["call_count"] + lost == 2 * 2501000 + 1


@pytest.mark.parametrize(
    ("fault", "phrase"), [("fails", "Unknown Error"), ("hangs", "stopped answering")]
)
def test_nvml_that_breaks_half_way_is_reported_and_the_leak_is_found(
    programs, trace, fault, phrase
):
    leaker = programs.build("cases/stale_import")
    pause = 2.2 if fault == "hangs" else 0
    script = (
        f"{leaker} healthy; touch $GPULEAK_SIMULATED_MACHINE/nvml-{fault}; {leaker}; sleep {pause}"
    )
    report = trace("sh", "-c", script + "; exit 4", status=4).report
    assert [phrase in each for each in report["gaps"]] == [True]
    assert report["findings"][0]["bytes"] == 320 * MIB


def test_quota_that_runs_out_stops_the_recording_and_not_the_job(programs, trace):
    quota = programs.library("hazards/quota", link_driver=False)
    job = programs.build("hazards/closes_descriptors")
    report = trace("sh", "-c", f"LD_PRELOAD=$LD_PRELOAD:{quota} exec {job}").report
    assert ["quota exceeded" in each for each in report["gaps"]] == [True]


def test_journals_are_private_whatever_the_umask_and_a_planted_folder_is_not_used(programs):
    task = {
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_ID": "0",
        "SLURM_PROCID": "0",
        "SLURM_STEP_NUM_TASKS": "2",
    }
    script = f"""{programs.build("hazards/balanced")}; cd $GPULEAK_JOURNALS/..; pwd
        find . -perm /077 ! -type l"""

    def folder_of_run(**variables):
        done = gpuleak("run", "--simulate", "sh", "-c", script, env=os.environ | variables, umask=0)
        (folder,) = done.stdout.splitlines()
        return Path(folder)

    assert folder_of_run().parent.name == "journals"
    guessable = folder_of_run(**task)
    Path("bait").mkdir(mode=0o700)
    guessable.symlink_to(Path("bait").absolute())
    second = folder_of_run(**task)
    second.mkdir()
    second.chmod(0o777)
    assert folder_of_run(**task) not in (guessable, second)
    assert os.listdir("bait") == os.listdir(second) == []


@pytest.mark.parametrize("kibibytes", [24, 200])
def test_full_disk_stops_the_recording_and_not_the_job(programs, kibibytes):
    if subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    os.mkdir("small")
    # Only the journals are on the small disk: the stand-in's own state is not under test.
    script = f'mount -t tmpfs -o size={kibibytes}k none small && exec "$@"'
    job = [
        "env",
        f"GPULEAK_SIMULATED_MACHINE={os.getcwd()}",
        programs.build("hazards/closes_descriptors"),
    ]
    command = [*GPULEAK, "run", "--simulate", "--journal-dir", "small", "--", *job]
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "sh", *command], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert any("No space left" in gap for gap in report_of("trace.json")["gaps"])
    assert gpuleak("check", "trace.json").returncode == 3


@pytest.mark.parametrize("history", ["shared", "folded"])
@pytest.mark.no_cover
def test_damaged_journal_gives_a_trace_that_reads(tmp_path, monkeypatch, history):
    monkeypatch.setattr(cancelling, "FEWEST_CALLS", 0)
    job = ring_job(tmp_path, 14, 2) if history == "shared" else churning_job(tmp_path, 400, 12)
    paths = sorted([*job.folder.processes.glob("*/*"), *job.folder.node_log.iterdir()])
    files = {path: path.read_bytes() for path in paths}
    generator, reported = random.Random(2), 0
    for number in range(int(os.environ.get("GPULEAK_FUZZ_ROUNDS", 100))):
        # Every other round goes through the store.
        monkeypatch.setattr(node, "BUSY_CALLS", 2**62 * (number % 2))
        path = generator.choice(list(files))
        content = bytearray(files[path])
        for _ in range(generator.randint(1, 30)):
            content[generator.randrange(len(content))] = generator.choice(
                [0, 1, 9, 57, 255, generator.randrange(256)]
            )
        path.write_bytes(
            content[: generator.choice([None, None, generator.randrange(len(content))])]
        )
        trace = decode_trace(encode_trace(Reducer.start(job.folder, job.run).finish(job.run)))
        write_text(diagnosis := diagnose(trace), io.StringIO(), verbose=True)
        reported += bool(diagnosis.findings)
        path.write_bytes(files[path])
    assert reported > 40
