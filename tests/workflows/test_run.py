"""`gpuleak run` around a job: status, signals, files, and what it says when it saw too little."""

import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import GPULEAK, MIB, gpuleak, report_of, samplers_among, wait_for

from gpuleak.system import procfs
from gpuleak.system.journal_status import any_being_written

RUN = [*GPULEAK, "run", "--simulate", "--"]


def assert_says_not_seen(traced, phrase):
    assert any(phrase in gap for gap in traced.report["gaps"]), traced.report["gaps"]
    assert not traced.report["complete"]
    assert "no leak" not in traced.done.stderr.lower()
    assert gpuleak("check", traced.path).returncode == 3


def test_job_keeps_its_input_output_arguments_and_status(trace):
    script = 'cat; printf "[%s]" "$@"; echo problem >&2; exit 42'
    traced = trace("sh", "-c", script, "sh", "-o", "--", "a b", input="in\n", status=42)
    assert traced.done.stdout == "in\n[-o][--][a b]"
    assert "\nproblem\n" in traced.done.stderr
    assert traced.report["exit_status"] == 42
    assert os.listdir("journals") == []
    assert sorted(os.listdir()) == ["journals", "trace.json"]


def test_job_that_dies_of_a_signal_takes_gpuleak_with_it_after_the_trace(trace):
    assert trace("sh", "-c", "kill -KILL $$", status=-9).report["exit_status"] == -9


def test_job_inherits_descriptors_ignored_signals_and_environment():
    script = "grep -E '^Sig(Ign|Blk)' /proc/self/status; ls /proc/self/fd; env | sort"
    options = {"capture_output": True, "text": True, "env": {"PATH": os.environ["PATH"]}}
    options["env"].update({k: v for k, v in os.environ.items() if k == "PYTHONPATH"})
    with open(os.devnull) as extra:
        options["pass_fds"] = [extra.fileno()]
        bare = subprocess.run(["nohup", "sh", "-c", script], **options).stdout
        traced = subprocess.run(["nohup", *GPULEAK, "run", "sh", "-c", script], **options).stdout
    added = ("LD_PRELOAD=", "GPULEAK_", "ASAN_OPTIONS=", "OMPI_MCA_orte_fork", "PRTE_MCA_odls")
    assert [line for line in traced.splitlines() if not line.startswith(added)] == bare.splitlines()


@pytest.mark.parametrize("command", ["run", "check", "fix"])
def test_no_pools_reaches_the_job(command):
    gpuleak(command, "--no-pools", "--", "sh", "-c", "echo $GPULEAK_NO_POOLS >seen")
    assert Path("seen").read_text() == "1\n"


def test_script_without_an_interpreter_line_runs_as_in_a_shell(trace):
    Path("job").write_text("echo ran $1\n")
    Path("job").chmod(0o755)
    assert trace("./job", "it").done.stdout == "ran it\n"


@pytest.mark.parametrize(
    ("command", "status"), [("no-such-program", 127), ("./plain", 126), ("", 127)]
)
def test_command_that_cannot_run_gets_the_shells_status_and_leaves_nothing(command, status):
    Path("plain").touch()
    done = gpuleak("run", "--", command)
    assert (done.returncode, len(done.stderr.splitlines())) == (status, 1)
    assert (sorted(os.listdir()), os.listdir("journals")) == (["journals", "plain"], [])


@pytest.mark.parametrize(
    "output", ["missing/trace.json", "journals", "/proc/trace.json", "x" * 300]
)
def test_unwritable_output_is_refused_before_the_job_starts(output):
    done = gpuleak("run", "-o", output, "--", "touch", "started")
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert not Path("started").exists()


def test_earlier_traces_are_kept():
    for status in (1, 2, 3):
        gpuleak("run", "--", "sh", "-c", f"exit {status}")
    names = ["trace.1.json", "trace.2.json", "trace.json"]
    assert [report_of(name)["exit_status"] for name in names] == [1, 2, 3]


def test_output_folder_that_vanishes_keeps_the_status_and_the_journals():
    os.mkdir("out")
    done = gpuleak("run", "-o", "out/trace.json", "--", "sh", "-c", "rm -r out; exit 5")
    assert done.returncode == 5
    assert gpuleak("recover", "journals").returncode == 0
    assert report_of("trace.json")["exit_status"] == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("senders", [[os.kill], [os.killpg], [os.kill, os.killpg]])
def test_signal_reaches_the_job_once_and_a_trace_is_left(programs, number, senders):
    command = [*RUN, programs.build("hazards/counts_signals")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
        assert job.stdout.readline() == b"waiting\n"
        for send in senders:
            send(job.pid, number)
        assert job.stdout.read() == b"signals 1\n"
    assert job.returncode == 7
    assert report_of("trace.json")["complete"]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_signal_that_started_out_ignored_still_reaches_the_jobs_own_handler(programs, send):
    command = [
        "sh",
        "-c",
        'trap "" INT; exec "$@"',
        "sh",
        *RUN,
        programs.build("hazards/counts_signals"),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as job:
        assert job.stdout.readline() == b"waiting\n"
        send(job.pid, signal.SIGINT)
        assert job.stdout.read() == b"signals 1\n"


def test_ctrl_c_at_a_terminal_reaches_the_job_once(programs):
    terminal, far_end = pty.openpty()
    command = ["setsid", "--ctty", "--wait", *RUN, programs.build("hazards/counts_signals")]
    with subprocess.Popen(command, stdin=far_end, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"waiting\n"
        os.write(terminal, b"\x03")
        assert job.stdout.read() == b"signals 1\n"
    os.close(terminal)
    os.close(far_end)
    assert report_of("trace.json")["exit_status"] == 7


def leak_rounds(job, count):
    for _ in range(count):
        job.stdin.write(b"round\n")
        assert job.stdout.readline() == b"round\n"


@pytest.fixture
def leaking_job(programs):
    command = [*RUN, programs.build("hazards/leaks_until_told")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as job:
        yield job


@pytest.mark.parametrize("after_checkpoint", [False, True])
def test_job_survives_gpuleaks_death_and_recover_counts_each_call_once(
    leaking_job, after_checkpoint
):
    leak_rounds(leaking_job, 20)
    folder = wait_for(lambda: Path("trace.json.journals").exists()) and Path("trace.json.journals")
    if after_checkpoint:
        wait_for((folder / "latest.json").exists)
    leaking_job.kill()
    leak_rounds(leaking_job, 20)
    leaking_job.stdin.close()
    wait_for(lambda: not any_being_written(folder / "processes"))
    for _ in range(2):
        assert gpuleak("recover", folder).returncode == 0
        report = report_of("trace.json")
        assert (report["findings"][0]["bytes"], report["findings"][0]["count"]) == (320 * MIB, 40)
        assert report["call_count"] == 2 + 5 * 40


@pytest.mark.parametrize("folder", ["missing", "journals", "/dev/null"])
def test_recover_refuses_what_is_no_journal_folder(folder):
    done = gpuleak("recover", folder)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def test_killed_sampler_is_reported_and_the_leak_is_still_found(leaking_job):
    leak_rounds(leaking_job, 20)
    family = procfs.family(leaking_job.pid)
    (sampler,) = samplers_among(family)
    os.kill(sampler, signal.SIGKILL)
    leak_rounds(leaking_job, 20)
    leaking_job.stdin.close()
    assert leaking_job.wait() == 0
    report = report_of("trace.json")
    assert report["findings"][0]["bytes"] == 320 * MIB
    assert ["sampler stopped" in gap for gap in report["gaps"]] == [True]


def test_no_traced_call_is_not_called_clean(trace):
    assert_says_not_seen(trace("true"), "No GPU memory call was seen")


@pytest.mark.skipif(shutil.which("nvidia-smi") is not None, reason="this machine has NVML")
def test_without_driver_or_nvml_the_job_runs_and_growth_is_null():
    assert gpuleak("run", "echo", "ran").stdout == "ran\n"
    report = report_of("trace.json")
    assert any("NVML is unavailable" in gap for gap in report["gaps"])
    assert set(report["growth"].values()) == {None}


@pytest.mark.parametrize("launcher", [[], ["env"]])
def test_static_program_runs_and_is_named_as_unseen(programs, trace, launcher):
    traced = trace(*launcher, programs.build("hazards/nothing", "-static", link_driver=False))
    assert traced.done.stdout == "ran\n"
    assert_says_not_seen(traced, "statically linked")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_setuid_program_runs_and_is_named_as_unseen(programs, trace):
    shutil.copy(programs.build("hazards/nothing", link_driver=False), "setuid")
    os.chown("setuid", 65534, 65534)
    os.chmod("setuid", 0o4755)
    traced = trace("./setuid")
    assert traced.done.stdout == "ran\n"
    assert_says_not_seen(traced, "setuid")


@pytest.mark.parametrize(
    ("file", "name"), [("libamdhip64.so.6", "HIP"), ("libze_loader.so.1", "Level Zero")]
)
def test_program_on_another_gpu_runtime_is_named_as_unseen(programs, trace, file, name):
    runtime = programs.library("hazards/nothing", output=file, link_driver=False)
    script = f"import ctypes; ctypes.CDLL('{runtime}')"
    assert_says_not_seen(trace(sys.executable, "-c", script), f"uses {name}")


def test_child_that_lost_the_hook_is_named_as_unseen(programs, trace):
    balanced, leaky = programs.build("hazards/balanced"), programs.build("cases/stale_import")
    traced = trace("sh", "-c", f"{balanced}; LD_PRELOAD= {leaky}")
    assert_says_not_seen(traced, "ran without the hook")


def test_hook_that_cannot_write_stops_recording_and_the_job_goes_on(programs, trace):
    limit = (
        f"import os, resource, sys; resource.setrlimit({resource.RLIMIT_FSIZE}, (100000, 100000))"
    )
    script = f"{limit}; os.execv(sys.argv[1], sys.argv[1:])"
    first, second = programs.build("hazards/balanced"), programs.build("hazards/closes_descriptors")
    traced = trace("sh", "-c", f"{first} && {sys.executable} -c '{script}' {second}")
    assert_says_not_seen(traced, "stopped recording")


def test_deleted_journals_are_reported(programs, trace):
    balanced = programs.build("hazards/balanced")
    traced = trace("sh", "-c", f'rm -r "$GPULEAK_JOURNALS"; {balanced}')
    assert_says_not_seen(traced, "Journals were deleted")


def test_trace_is_private_and_holds_only_allowed_variables(programs, trace):
    environment = {
        **os.environ,
        "API_TOKEN": "s3cret",
        "OMPI_MCA_orte_precondition_transports": "s3cret",
    }
    traced = trace(programs.build("hazards/balanced"), env={**environment, "UCX_TLS": "self"})
    assert "s3cret" not in traced.path.read_text()
    assert '"UCX_TLS":"self"' in traced.path.read_text()
    assert traced.path.stat().st_mode & 0o077 == 0


def test_watch_and_report_follow_a_running_job_and_it_does_not_pass_check(leaking_job):
    leak_rounds(leaking_job, 30)
    shown = wait_for(
        lambda: "240 MiB stranded" in (text := gpuleak("watch", "--once").stdout) and text
    )
    assert "Running: 2 processes" in shown
    assert "of 80 GiB used" in shown
    assert "The job was still running." in gpuleak("report").stdout
    assert gpuleak("check", "trace.json", "--max-bytes", "1G").returncode == 3
    with subprocess.Popen([*GPULEAK, "watch"], stdout=subprocess.PIPE, text=True) as watcher:
        leaking_job.stdin.close()
        last = watcher.stdout.read().split("Ended:")[1]
    assert (watcher.returncode, "240 MiB stranded" in last) == (0, True)
