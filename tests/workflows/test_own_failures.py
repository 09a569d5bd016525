"""When gpuleak itself is in trouble, it says so in a line, and the job keeps its status."""

import contextlib
import fcntl
import os
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.cluster import as_task, needs_nodes
from support.commands import GPULEAK, MIB, gpuleak, report_of, samplers_among, wait_for
from support.recorded import TESTS

from gpuleak.launch.launchers import find_membership
from gpuleak.system import procfs
from gpuleak.trace.reader import read_trace
from gpuleak.trace.writer import write_trace
from gpuleak.workflows.cluster.parts import Parts

RUN = [*GPULEAK, "run", "--simulate", "--"]
RECORDED = TESTS / "traces/openmpi4-fixed.json.gz"
TASK = {name: str(value) for name, value in as_task(0).items()}


def with_fault(tmp_path, statement):
    """An environment in which every gpuleak process runs the statement first."""
    (tmp_path / "sitecustomize.py").write_text(statement)
    return os.environ | {"PYTHONPATH": str(tmp_path)}


def test_lock_that_another_process_holds_on_the_output_folder_is_no_obstacle():
    Path("trace.json").write_text("earlier")
    folder = os.open(".", os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    assert gpuleak("run", "sh", "-c", "exit 4", timeout=30).returncode == 4
    os.close(folder)
    assert (report_of("trace.json")["exit_status"], Path("trace.1.json").read_text()) == (
        4,
        "earlier",
    )


def test_traces_that_are_written_at_once_are_all_kept():
    small = replace(read_trace(RECORDED), nodes=[], modules=[], frames=[], stacks=[])
    writers = [
        threading.Thread(target=write_trace, args=[replace(small, job=str(n)), Path("trace.json")])
        for n in range(40)
    ]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, writers))
    kept = [
        each.read_text().rpartition('"job":"')[2].split('"')[0] for each in Path().glob("*.json")
    ]
    assert sorted(map(int, kept)) == list(range(40))


def test_ctrl_c_ends_a_write_that_hangs_and_the_journals_stay():
    os.mkfifo("unread")
    # The tests themselves may have been started with it ignored.
    command = ["env", "--default-signal=INT", *RUN[:-1], "-o", "unread", "sh", "-c", "exit 4"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tool:
        run_file = wait_for(lambda: next(Path("journals").glob("*/run.json"), None))
        wait_for(lambda: '"exit_status":4' in run_file.read_text())
        for _ in range(10):
            tool.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                tool.wait(2.5)
        tool.kill()
        assert (tool.returncode, "it was interrupted" in tool.stderr.read()) == (4, True)
    assert gpuleak("recover", "journals").returncode == 0


def test_sampler_goes_on_after_a_full_disk_and_the_report_says_so(programs):
    leaker = programs.build("hazards/long_job")
    with subprocess.Popen([*RUN, leaker, "4000", "15"], stdout=subprocess.PIPE) as tool:
        tool.stdout.readline()
        (sampler,) = samplers_among(procfs.family(tool.pid))
        (log,) = Path("trace.json.journals/node").iterdir()
        # As on a full disk, the write that fails leaves part of a line.
        for limit in (log.stat().st_size + 10, resource.RLIM_INFINITY):
            resource.prlimit(sampler, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
            time.sleep(1)
        Path("stop").touch()
        tool.communicate()
    report = report_of("trace.json")
    assert ["of NVML's readings are missing" in each for each in report["gaps"]] == [True]
    growth_bytes, leak_bytes = report["growth"]["observed_bytes"], report["findings"][0]["bytes"]
    assert growth_bytes == pytest.approx(leak_bytes, abs=64 * MIB)


def test_exception_in_the_samplers_thread_is_a_gap(programs, tmp_path):
    """It is started without `site`, so the fault goes in a library that it imports."""
    import pynvml

    Path("pynvml.py").write_text(
        Path(pynvml.__file__).read_text() + "\ndef nvmlDeviceGetName(_): raise KeyError('x')\n"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert gpuleak(*RUN[3:], programs.build("hazards/balanced"), env=environment).returncode == 0
    (gap,) = report_of("trace.json")["gaps"]
    assert "The sampler stopped" in gap and "KeyError" in gap


def test_reducers_failure_is_told_at_once_and_made_up_for_at_the_end(programs, tmp_path):
    fault = (
        "from gpuleak.workflows.reducing.reducer import Reducer; Reducer.follow = lambda *_: 1 / 0"
    )
    command = [*RUN, "sh", "-c", f"read line; {programs.build('cases/stale_import')}"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=with_fault(tmp_path, fault), **pipes) as tool:
        assert "recording" in tool.stderr.readline()
        assert "ZeroDivisionError" in tool.stderr.readline()
        assert "Traceback" not in tool.communicate("\n")[1]
    report = report_of("trace.json")
    assert (tool.returncode, report["findings"][0]["bytes"], report["gaps"]) == (0, 320 * MIB, ())


@pytest.mark.parametrize(
    "broken",
    [
        "gpuleak.diagnosis.diagnose.diagnose",
        "gpuleak.workflows.reducing.reducer.build_trace",
        "gpuleak.workflows.run.journal_link",
    ],
)
def test_internal_error_is_exit_2_and_run_keeps_the_jobs_status(tmp_path, broken):
    fault = f"import {broken.rpartition('.')[0]}; {broken} = lambda *_: 1 / 0"
    environment = with_fault(tmp_path, fault)
    job = ["--", "sh", "-c", "sleep 0.3; echo ran; exit 7"]
    for command, status in (("run", 7), ("check", 2)):
        done = gpuleak(command, *job, env=environment)
        assert (done.returncode, done.stdout) == (status, "ran\n")
        assert done.stderr.count("internal error (ZeroDivisionError") == 1


_NO_MEMORY_FOR_MESSAGES = """
import gpuleak.system.log
def fail(*_):
    raise MemoryError
gpuleak.system.log.describe_failure = fail
import {0}
{0}.{1} = fail
"""


@pytest.mark.parametrize(
    "broken", ["gpuleak.diagnosis.diagnose.diagnose", "gpuleak.workflows.run.journal_link"]
)
def test_status_is_kept_when_the_error_message_fails_too(tmp_path, broken):
    environment = with_fault(tmp_path, _NO_MEMORY_FOR_MESSAGES.format(*broken.rsplit(".", 1)))
    for command, ending, status in (
        ("run", "exit 7", 7),
        ("run", "kill $$", -15),
        ("check", "", 2),
    ):
        done = gpuleak(command, "--", "sh", "-c", f"sleep 0.3; {ending}", env=environment)
        assert (done.returncode, "Traceback" in done.stderr) == (status, False)


def with_memory(megabytes, *arguments):
    limit = f'ulimit -v {megabytes << 10}; exec "$@"'
    done = subprocess.run(
        ["sh", "-c", limit, "sh", *GPULEAK, *arguments], capture_output=True, text=True, timeout=60
    )
    assert "Traceback" not in done.stderr
    return done


def test_check_that_runs_out_of_memory_never_exits_as_for_a_leak():
    healthy = TESTS / "traces/test_clean_sharing.json.gz"
    statuses = {with_memory(each, "check", healthy).returncode for each in (60, 85, 110, 135, 900)}
    assert statuses == {0, 2}


@pytest.mark.parametrize("megabytes", [60, 95, 130, 165])
def test_run_that_runs_out_of_memory_returns_the_jobs_status(megabytes):
    assert with_memory(megabytes, "run", "sh", "-c", "sleep 0.7; exit 7").returncode == 7


def test_run_that_is_killed_with_its_temporary_folder_leaves_a_recent_trace(programs):
    with subprocess.Popen([*RUN, programs.build("hazards/long_job"), "4000", "15"]) as tool:
        wait_for(lambda: any(read_trace(e).nodes[0].holdings for e in Path().glob("*.parts/*.gz")))
        for pid in procfs.family(tool.pid):
            os.kill(pid, signal.SIGKILL)
    shutil.rmtree("journals")
    os.mkdir("journals")
    assert "stranded" in gpuleak("report").stdout
    assert "the journals are gone" in gpuleak("recover", "trace.json.journals").stderr
    report = report_of("trace.json")
    assert report["findings"][0]["kind"] == "stranded-ipc-mapping"
    assert ["last reported" in each for each in report["gaps"]] == [True]


def test_run_that_ends_well_takes_its_recent_trace_away():
    done = gpuleak("run", "sh", "-c", "until [ -f trace.json.*.parts/*.gz ]; do sleep 0.1; done")
    assert (done.returncode, sorted(os.listdir())) == (0, ["journals", "trace.json"])


@needs_nodes
def test_as_pid_1_it_reaps_orphans_and_keeps_the_jobs_status():
    script = (
        "for each in 1 2 3 4 5; do (sleep 0.05 &); done; sleep 0.7; "
        "cat /proc/[0-9]*/stat | grep -c ') Z '; exit 6"
    )
    command = ["unshare", "--pid", "--fork", "--mount-proc", *RUN, "sh", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout, report_of("trace.json")["exit_status"]) == (6, "0\n", 6)


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("planted", ["folder", "link"])
def test_parts_folder_that_someone_else_made_is_neither_read_nor_written(planted):
    folder = Parts.beside(Path("trace.json"), find_membership([], TASK).job).folder
    bait = folder if planted == "folder" else Path("bait").absolute()
    bait.mkdir()
    write_trace(read_trace(RECORDED), bait / "forged.json.gz")
    os.chown(bait, 4321, 4321) if planted == "folder" else folder.symlink_to(bait)
    done = gpuleak("run", "sh", "-c", "exit 4", env=os.environ | TASK)
    assert (done.returncode, "a link or another user's" in done.stderr) == (4, True)
    assert (os.listdir(bait), gpuleak("report").returncode) == (["forged.json.gz"], 2)


def test_agent_that_is_killed_is_named_by_its_last_rank():
    command = [*RUN, "sh", "-c", "echo started; read line"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | TASK, text=True, **pipes) as rank:
        rank.stdout.readline()
        family = procfs.family(rank.pid)
        (agent,) = (each for each in family if "node_agent" in str(procfs.read_command(each)))
        os.kill(agent, signal.SIGKILL)
        assert "its agent was killed" in rank.communicate("\n")[1]
    assert rank.returncode == 0


@pytest.mark.parametrize(("value", "file"), [("1", "gpuleak.log"), ("my log", "my log")])
def test_one_variable_logs_gpuleak_and_the_hook(programs, value, file):
    stripped = programs.build("hazards/every_call", "-s")
    done = gpuleak(*RUN[3:], "env", "-C", "/", stripped, env=os.environ | {"GPULEAK_LOG": value})
    log = Path(file).read_text()
    assert (done.returncode, "hook:" in done.stderr) == (0, False)
    for phrase in ("hook: recording as", "712, which is no misuse", f"no lines for {stripped}"):
        assert phrase in log


def test_no_log_is_written_unless_asked_and_a_bad_one_is_refused(tmp_path):
    gpuleak("report", RECORDED, env=os.environ | {"GPULEAK_LOG": "0"})
    assert os.listdir() == ["journals"]
    done = gpuleak("report", RECORDED, env=os.environ | {"GPULEAK_LOG": "absent/log"})
    assert (done.returncode, "Cannot write the log" in done.stderr) == (2, True)
    fault = "import gpuleak.diagnosis.diagnose as d; d.diagnose = lambda *_: 1 / 0"
    gpuleak("report", RECORDED, env=with_fault(tmp_path, fault) | {"GPULEAK_LOG": "1"})
    assert "Traceback" in Path("gpuleak.log").read_text()
