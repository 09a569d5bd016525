"""Kills, full disks and damaged journals: the job is unharmed, and the report is true."""

import io
import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.commands import GPULEAK, gpuleak, report_of
from support.synthetic import GIB, MIB, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.reports.text import write_text
from gpuleak.trace.reader import decode_trace
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.reducer import Reducer


@pytest.mark.parametrize("seed", range(3))
def test_rank_killed_at_any_moment_has_every_completed_call_counted_once(programs, seed):
    Path("count").write_bytes(bytes(8))
    command = [*GPULEAK, "run", "--simulate", "--", programs.build("hazards/counts_calls"), "count"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
        pid = int(job.stdout.readline())
        time.sleep(random.Random(seed).uniform(0.01, 0.15))
        os.kill(pid, signal.SIGKILL)
    report = report_of("trace.json")
    # The kill may fall between the hook's record and the program's own count.
    assert report["call_count"] - int.from_bytes(Path("count").read_bytes(), "little") in (0, 1)
    assert (job.returncode, report["complete"], report["findings"]) == (-9, True, [])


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


def test_damaged_journal_gives_a_trace_that_reads(tmp_path):
    job = Job(tmp_path)
    owner, holder = job.start(0), job.start(1)
    for key in range(1, 20):
        owner.call("cuMemAlloc_v2", GIB, 8 * MIB)
        owner.call("cuIpcGetMemHandle", GIB, related=key)
        holder.call("cuIpcOpenMemHandle_v2", key * GIB, 8 * MIB, key)
        owner.call("cuMemFree_v2", GIB)
    job.write()
    files = {path: path.read_bytes() for path in sorted(job.folder.processes.glob("*/*"))}
    generator, reported = random.Random(2), 0
    for _ in range(400):
        path = generator.choice(list(files))
        content = bytearray(files[path])
        for _ in range(generator.randint(1, 30)):
            content[generator.randrange(len(content))] = generator.choice(
                [0, 1, 9, 255, generator.randrange(256)]
            )
        path.write_bytes(
            content[: generator.choice([None, None, generator.randrange(len(content))])]
        )
        trace = decode_trace(encode_trace(Reducer.start(job.folder, job.run).finish(job.run)))
        write_text(diagnosis := diagnose(trace), io.StringIO(), verbose=True)
        reported += bool(diagnosis.findings)
        path.write_bytes(files[path])
    assert reported > 100
