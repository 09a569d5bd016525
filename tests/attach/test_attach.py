"""Attaching to a running job, and leaving it as it was."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support.commands import GPULEAK, MIB, gpuleak, report_of, wait_for
from support.programs import line_of
from support.running import hook_threads, running, standin_environment

from gpuleak.attach import injection, targets
from gpuleak.system import procfs
from gpuleak.system.installation import standin_folder
from gpuleak.system.journal_folder import JournalFolder

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
pytestmark = pytest.mark.skipif(
    os.geteuid() != 0 and procfs.read_text("/proc/sys/kernel/yama/ptrace_scope") > "0",
    reason="Yama forbids attaching",
)


@pytest.fixture
def environment(on_gpu):
    return dict(os.environ) if on_gpu else standin_environment()


@pytest.fixture
def long_job(programs, environment):
    program = programs.build("hazards/long_job")
    return lambda capacity=4000, before=(): running([*before, program, capacity, 15], environment)


def attach(*arguments, duration=0.8, **options):
    done = gpuleak("attach", "--duration", duration, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return report_of("trace.json") | {"said": " ".join(done.stderr.split())}


def by_kind(report):
    return {each["kind"]: each for each in report["findings"]}


def assert_finds_the_leak(report):
    finding = by_kind(report)["stranded-ipc-mapping"]
    assert (finding["verdict"], report["gaps"]) == ("leak", ())
    assert finding["owner"]["site"]["line"] == line_of("hazards/long_job", "free")
    assert finding["share_of_growth"] == pytest.approx(1, abs=0.05)


@pytest.mark.any_driver
def test_leak_through_cached_pointers_is_named_and_again_on_a_second_attach(long_job, on_gpu):
    with long_job() as job:
        first, second = attach(job.pid), attach(job.pid)
        wait_for(lambda: not hook_threads(job.pid))
    assert job.rest == "done\n"
    assert_finds_the_leak(first)
    assert_finds_the_leak(second)
    assert (first["simulated"], first["attached"]) == (not on_gpu, True)
    earlier = [by_kind(each)["earlier-stranded-ipc-mapping"] for each in (first, second)]
    assert 30 * MIB <= earlier[0]["bytes"] < earlier[1]["bytes"]
    assert earlier[0]["bytes"] / earlier[0]["count"] == pytest.approx(3 * MIB, abs=0.1 * MIB)
    assert earlier[0]["holder"]["stack"] == ()
    assert by_kind(first)["earlier-ipc-mapping"]["bytes"] == 30 * MIB
    assert os.listdir("journals") == []


@pytest.mark.any_driver
def test_level_cache_that_closes_older_handles_has_no_leak_or_misuse(long_job):
    with long_job(capacity=4) as job:
        report = attach(job.pid)
    assert {each["verdict"] for each in report["findings"]} == {"bounded"}
    assert gpuleak("check", "trace.json").returncode == 0


def test_large_cache_that_only_replaces_older_entries_is_no_leak(programs, environment):
    with running([programs.build("hazards/long_job"), 100, 8], environment) as job:
        time.sleep(1.2)
        report = attach(job.pid, duration=0.5)
    assert by_kind(report)["stranded-ipc-mapping"]["count"] > 20
    assert "leak" not in {each["verdict"] for each in report["findings"]}


def test_holder_alone_has_imports_that_are_not_called_stranded(long_job, environment):
    environment.update(PMI_RANK="1", PMI_SIZE="4")
    with long_job() as job:
        report = attach(job.first_line)
    assert set(by_kind(report)) == {"ipc-import-pile-up", "earlier-ipc-mapping"}
    assert "Rank(s) 0,2-3 were not attached" in report["said"]


def test_every_process_on_a_gpu_is_found(long_job, environment):
    with long_job():
        assert_finds_the_leak(attach("--gpu", "0", env=environment))
        idle = gpuleak("attach", "--gpu", "1", env=environment)
        absent = gpuleak("attach", "--gpu", "7", env=environment)
    assert "No process" in idle.stderr
    assert "no GPU `7` here. Name one of 0, 1, all" in absent.stderr


def test_child_that_starts_later_is_taken_in_and_the_jobs_end_ends_the_trace(programs, environment):
    waiter, leaker = programs.build("hazards/waits"), programs.build("hazards/long_job")
    script = f"{waiter} read; {leaker} 4000 15"
    with running(["sh", "-c", script], environment, stops=False) as job:
        with subprocess.Popen([*GPULEAK, "attach", str(job.pid)], stderr=subprocess.PIPE) as tool:
            tool.stderr.readline()
            job.stdin.close()
            holder = job.stdout.readline()
            wait_for(lambda: hook_threads(int(holder)))
            wait_for(lambda: report_of_running()["findings"][:1] and is_leaking())
            Path("stop").touch()
            tool.communicate()
        assert (tool.returncode, job.wait()) == (0, 0)
    assert by_kind(report_of("trace.json"))["stranded-ipc-mapping"]["verdict"] == "leak"


def report_of_running():
    latest = Path("trace.json.journals/latest.json")
    return report_of(latest) if latest.exists() else {"findings": []}


def is_leaking():
    return by_kind(report_of_running()).get("stranded-ipc-mapping", {}).get("count", 0) > 20


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_job_goes_on_after_ctrl_c_or_gpuleaks_death_and_can_be_attached_again(long_job, ending):
    with long_job() as job:
        with subprocess.Popen([*GPULEAK, "attach", str(job.pid)], stderr=subprocess.PIPE) as tool:
            tool.stderr.readline()
            assert hook_threads(job.pid) == 1
            tool.send_signal(ending)
            tool.communicate()
        assert (tool.returncode, Path("trace.json").exists()) in ((0, True), (-9, False))
        assert_finds_the_leak(attach(job.pid))
    assert job.rest == "done\n"
    if ending == signal.SIGKILL:
        assert gpuleak("recover", "journals").returncode == 0
        assert by_kind(report_of("trace.json"))["stranded-ipc-mapping"]["verdict"] == "leak"


def inject_once(pid):
    folder = JournalFolder.create(["test"], True, None, attached=True)
    hook = injection.Injection(targets.read_target(pid), folder)
    hook.start()
    hook.end_at(1)
    wait_for(lambda: not hook_threads(pid))


@pytest.mark.any_driver
def test_busy_threads_keep_their_results_through_many_attaches(programs, environment):
    with running([programs.build("hazards/busy")], environment) as job:
        for _ in range(10):
            inject_once(job.pid)


@pytest.mark.parametrize("place", ["read", "poll", "epoll"])
def test_borrowed_threads_wait_is_not_cut_short(programs, environment, place):
    with running([programs.build("hazards/waits"), place], environment) as job:
        inject_once(job.pid)
        inject_once(job.pid)


@pytest.mark.parametrize("place", ["allocator", "loader", "callback", "handler"])
def test_thread_inside_the_allocator_or_loader_is_never_used(programs, environment, place):
    macro = "-DAS_ALLOCATOR" if place == "allocator" else "-DAS_CONSTRUCTOR"
    library = programs.library("hazards/waits", macro)
    if place == "allocator":
        environment["LD_PRELOAD"] = str(library)
    with running([programs.build("hazards/waits"), place, library], environment) as job:
        with pytest.raises(injection.NotInjected, match="point where that is safe"):
            inject_once(job.pid)
        assert not targets.read_target(job.pid).has_hook


def test_stopped_process_stays_stopped_and_untouched(programs, environment):
    with running([programs.build("hazards/waits"), "read"], environment) as job:
        job.send_signal(signal.SIGSTOP)
        wait_for(lambda: procfs.read_status(job.pid)["State"].startswith("T"))
        with pytest.raises(injection.NotInjected, match="If it is stopped, continue it"):
            inject_once(job.pid)
        wait_for(lambda: procfs.read_status(job.pid)["State"].startswith("T"))
        job.send_signal(signal.SIGCONT)


def use_driver_of_another_shape(environment):
    # The same test of the same flag, with the opposite jump and a flag that is never equal.
    content = (standin_folder() / "libcuda.so.1").read_bytes()
    for usual, other in ((b"\x0f\x84", b"\x0f\x85"), (b"\x74", b"\x75")):
        assert b"\x00\x00\x01\x00" + usual in content
        content = content.replace(b"\x00\x00\x01\x00" + usual, b"\x00\x00\x00\x00" + other)
    Path("libcuda.so.1").write_bytes(content)
    environment["LD_LIBRARY_PATH"] = os.getcwd()


def test_driver_of_another_shape_is_reached_through_imports_and_pointers(long_job, environment):
    use_driver_of_another_shape(environment)
    with long_job() as job:
        first, second = attach(job.pid), attach(job.pid)
    assert job.rest == "done\n"
    for report in (first, second):
        assert ["could not redirect inside it" in each for each in report["gaps"]] == [True] * 2
        assert_finds_the_leak(report | {"gaps": ()})


def test_job_with_nothing_to_redirect_is_watched_through_nvml(programs, environment):
    use_driver_of_another_shape(environment)
    with running(
        [programs.build("hazards/keeps_no_pointer", link_driver=False)], environment
    ) as job:
        report = attach(job.pid, duration=0.3)
        wait_for(lambda: not hook_threads(job.pid))
    assert "not built the way that gpuleak expects, so no call was redirected" in report["said"]
    assert len(report["process_growth"]) == 1


@pytest.mark.any_driver
def test_no_inject_shows_which_process_grows_and_what_it_cannot_see(long_job):
    with long_job() as job:
        report = attach("--no-inject", job.pid)
        assert not targets.read_target(job.pid).has_hook
    holder, owner = report["process_growth"]
    assert holder["process"]["pid"] == int(job.first_line)
    assert holder["growth_bytes"] == pytest.approx(report["growth"]["observed_bytes"], abs=8 * MIB)
    assert abs(owner["growth_bytes"]) <= 4 * MIB < holder["rate_bytes_per_s"]
    assert "not which call or library holds the memory" in report["gaps"][0]
    assert f"NVML pid {job.first_line} long_job has" in report["said"]
    assert gpuleak("check", "trace.json").returncode != 0


@as_root
def test_without_the_right_to_ptrace_it_says_why_and_goes_on(long_job, environment):
    with long_job() as job:
        command = ["setpriv", "--bounding-set=-sys_ptrace", *GPULEAK, "attach", str(job.pid)]
        done = subprocess.run(
            [*command, "--duration=0.3"], env=environment, capture_output=True, text=True
        )
    assert "CAP_SYS_PTRACE" in done.stderr
    report = report_of("trace.json")
    assert (done.returncode, len(report["process_growth"]), report["simulated"]) == (0, 2, True)


@pytest.mark.parametrize(
    ("scope", "uid", "tracer", "phrase"),
    [
        ("1", 5, "0", "ptrace_scope is 1). Run gpuleak as root"),
        ("3", 5, "0", "under `gpuleak run`"),
        ("0", 6, "0", "belongs to user 6"),
        ("0", 5, "77", "pid 77 is already debugging it"),
        ("", 5, "0", "--cap-add=SYS_PTRACE"),
    ],
)
def test_each_refusal_names_what_would_allow_ptrace(monkeypatch, scope, uid, tracer, phrase):
    monkeypatch.setattr(procfs, "read_text", lambda _: scope)
    status = {"CapEff": "0", "Seccomp": "2", "TracerPid": tracer}
    monkeypatch.setattr(procfs, "read_status", lambda _: status)
    monkeypatch.setattr(os, "geteuid", lambda: 5)
    assert phrase in targets.explain_denial(targets.Target(1, 1, uid, "", "app", {}, "maps"))


@as_root
@pytest.mark.parametrize("options", [[], ["--reclaim-from", "long_job"]])
def test_job_in_a_container_with_its_own_user_files_pids_and_clock(programs, options):
    machine = standin_environment()["GPULEAK_SIMULATED_MACHINE"]
    os.chmod(machine, 0o777)
    shutil.copy(programs.build("hazards/long_job"), machine)
    shutil.copy(standin_folder() / "libcuda.so.1", machine)
    script = f"""mount -t tmpfs none /mnt; mkdir /mnt/machine; mount --bind {machine} /mnt/machine
        mv /mnt/machine/long_job /mnt/machine/libcuda.so.1 /mnt; mount -t tmpfs none /tmp; cd /tmp
        export LD_LIBRARY_PATH=/mnt GPULEAK_SIMULATED_MACHINE=/mnt/machine
        setpriv --reuid=4321 /mnt/long_job 4000 15"""
    container = ["unshare", "--mount-proc", "--pid", "--fork", "--kill-child", "--time"]
    command = [*container, "--monotonic=100000", "sh", "-ec", script]
    with running(command, os.environ, stops=False) as job:
        inner = procfs.family(job.pid)[-1]
        # The holder never waits for its device, so gpuleak lets an unseen capture end first.
        report = attach(*options, job.pid, duration=11.5 if options else 0.8)
        assert os.listdir(f"/proc/{inner}/root/tmp") == []
        Path(f"/proc/{inner}/root/tmp/stop").touch()
        assert (job.stdout.read(), job.wait()) == ("done\n", 0)
    finding = by_kind(report)["stranded-ipc-mapping"]
    assert finding["holder"]["processes"][0]["pid"] == inner
    if options:
        assert (finding["verdict"], report["gaps"]) == ("leak", ())
        assert finding["reclaimed_bytes"] > finding["bytes"] / 2
    else:
        assert_finds_the_leak(report)


def balance_of(report, kind):
    return next(each for each in report["balances"] if each["kind"] == kind)


def release_later(pid):
    wait_for(lambda: hook_threads(pid))
    time.sleep(0.1)
    Path("release").touch()


@pytest.mark.parametrize("flags", [("-Wl,-z,now",), ("-no-pie", "-fno-pic", "-Wl,-z,lazy")])
def test_imports_of_other_libraries_and_close_are_seen_too(programs, environment, flags):
    nccl = programs.library("mocks/others", output="libnccl.so.2", link_driver=False)
    program = programs.build("hazards/registers_until_told", nccl, *flags)
    with running([program], environment) as job:
        # The first release ever comes while the hook is there.
        threading.Thread(target=release_later, args=[job.pid]).start()
        report = attach(job.pid)
        Path("release").unlink()
        assert balance_of(report, "upper-registration")["closes"] > 10
        report = attach(job.pid)
    assert [each["holds"] for each in report["findings"]] == ["upper-registration"]
    descriptors = balance_of(report, "descriptor")
    assert descriptors["opens"] - 1 <= descriptors["closes"] > 10


def test_wrong_pids_get_a_clear_message(programs):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as idle:
        assert "uses no GPU" in gpuleak("attach", idle.pid).stderr
        idle.communicate(b"\n")
    for arguments, phrase in (
        ([idle.pid], f"No process has pid {idle.pid}"),
        ([], "Name a pid"),
        (["abc"], "not a valid integer"),
        (["--duration", "soon", 1], "not a length of time"),
    ):
        done = gpuleak("attach", *arguments)
        assert (done.returncode, phrase in done.stderr) == (2, True)
    command = [*GPULEAK, "run", "--simulate", "--", programs.build("hazards/waits"), "read"]
    with running(command, os.environ) as job:
        assert "is being traced" in gpuleak("attach", job.pid).stderr


@pytest.mark.any_driver
def test_work_is_counted_so_a_job_that_only_computes_passes(programs, environment):
    with running([programs.build("hazards/only_computes")], environment) as job:
        report = attach(job.pid)
    assert (report["verdict"], report["call_count"]) == ("clean", 0)
    assert 100 < report["launch_count"] < 2000


@pytest.mark.any_driver
def test_until_decided_ends_once_the_leak_is_clear(long_job):
    with long_job() as job:
        report = attach(job.pid, "--until-decided", duration=100)
        assert job.poll() is None
    assert_finds_the_leak(report)
    assert "the verdict has held" in report["said"]


def test_until_decided_ends_at_the_duration_if_nothing_is_clear(long_job):
    with long_job(capacity=4) as job:
        assert "the verdict has held" not in attach(job.pid, "--until-decided")["said"]


def test_pool_that_no_stack_shows_is_named_as_not_seen(programs, environment):
    library = programs.library("hazards/nothing", output="libc10_cuda.so", link_driver=False)
    preloaded = environment | {"LD_PRELOAD": str(library)}
    with running([programs.build("hazards/only_computes")], preloaded) as job:
        assert "did not see inside PyTorch's pool" in attach(job.pid)["said"]
