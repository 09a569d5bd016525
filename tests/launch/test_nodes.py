"""Real launchers across nodes that share nothing but files, on the stand-in driver."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support.cluster import as_task, leftovers, make_ssh, needs_nodes, ranks_by_host, start_on
from support.commands import GPULEAK, MIB, gpuleak, report_of, wait_for
from support.programs import SOURCES, line_of
from support.ring import mpi_environment, prefix_of

from gpuleak.launch.launchers import find_membership
from gpuleak.system import procfs
from gpuleak.system.installation import hook_path, standin_folder
from gpuleak.trace.reader import read_trace

pytestmark = [needs_nodes, pytest.mark.slow]
RUN = [*GPULEAK, "run", "--simulate", "--"]
LAUNCHERS = ["openmpi4", "openmpi5", "hydra"]


def launcher(name, *hosts):
    """The start of a command that puts two ranks on each host, and its environment."""
    places, count = ",".join(f"{each}:2" for each in hosts), str(2 * len(hosts))
    if name == "hydra":
        prefix = os.environ.get("GPULEAK_TEST_MPICH") or pytest.skip("no MPICH named")
        options = ["-launcher", "ssh", "-launcher-exec", make_ssh(), "-localhost", "127.0.0.1"]
        # Over UCX's TCP, MPICH at times never leaves MPI_Finalize.
        network = {
            "MPIR_CVAR_CH4_NETMOD": "ofi",
            "FI_PROVIDER": "sockets",
            "FI_SOCKETS_IFACE": "lo",
        }
        environment = {**os.environ, **network, "TMPDIR": "/mnt"}
        return [f"{prefix}/bin/mpiexec.hydra", *options, "-hosts", places, "-n", count], environment
    if f"GPULEAK_TEST_{name.upper()}" not in os.environ:
        pytest.skip("no Open MPI named")
    prefix = prefix_of(name)
    options = f"--prefix {prefix} --mca plm_rsh_agent {make_ssh()} --mca plm_rsh_no_tree_spawn 1"
    options += " --mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo"
    options += " --mca accelerator null --bind-to none"
    command = [f"{prefix}/bin/mpirun", *options.split(), "-H", places, "-n", count]
    return command, mpi_environment(prefix)


def mpi_program(programs, name):
    if name == "hydra":
        prefix = os.environ["GPULEAK_TEST_MPICH"]
        flags = (
            f"-g -I{prefix}/include -L{prefix}/lib -Wl,-rpath,{prefix}/lib,--allow-shlib-undefined"
        )
        libraries = ["-lmpifort", "-lmpi", f"-L{standin_folder()}", "-l:libcuda.so.1"]
        source = SOURCES / "hazards/mpi_pairs.f90"
        subprocess.run(["gfortran", *flags.split(), source, "-o", "pairs", *libraries], check=True)
        return ["./pairs"], 24, line_of("hazards/mpi_pairs", "free")
    prefix = prefix_of(name)
    flags = (f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi")
    program = programs.build("hazards/mpi_cache", "-DIN_PAIRS", *flags)
    return [program], 40, line_of("hazards/mpi_cache", "free")


def launch(command, environment):
    if command[:3] == GPULEAK and environment.get("TMPDIR") == "/mnt":
        command, environment = (
            [*command[: len(RUN)], "env", "TMPDIR=/mnt", *command[len(RUN) :]],
            {**environment, "TMPDIR": os.environ["TMPDIR"]},
        )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
    with subprocess.Popen(list(map(str, command)), env=environment, **pipes) as job:
        try:
            output, errors = job.communicate(timeout=45)
        except subprocess.TimeoutExpired:
            for pid in procfs.family(job.pid):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


@pytest.mark.parametrize("form", ["outside", "inside-out"])
@pytest.mark.parametrize("name", LAUNCHERS)
def test_two_nodes_give_one_trace_and_one_finding(programs, name, form):
    start, environment = launcher(name, "a", "b")
    program, rounds, line = mpi_program(programs, name)
    command = [*RUN, *start, *program] if form == "outside" else [*start, *RUN, *program]
    done = launch(command, environment)
    assert done.returncode == 0, done.stderr
    report = report_of("trace.json")
    (finding,) = report["findings"]
    assert (finding["verdict"], finding["bytes"]) == ("leak", 4 * rounds * 8 * MIB)
    assert ranks_by_host(finding) == {"a": [0, 1], "b": [2, 3]}
    assert finding["owner"]["site"]["line"] == line
    assert (report["gaps"], report["exit_status"], len(report["devices"])) == ((), 0, 2)
    assert abs(report["growth"]["unexplained_bytes"]) <= 16 * MIB
    assert (done.stderr.count("LEAK "), "ranks 0-3" in done.stderr) == (1, True)
    assert (leftovers(), list(Path().glob("trace.*"))) == ([], [Path("trace.json")])


@pytest.mark.vendors
@pytest.mark.parametrize("form", ["outside", "inside-out"])
@pytest.mark.parametrize("vendor", ["amd", "intel"])
def test_nodes_with_the_same_pci_address_stay_apart(vendors_programs, vendor, form):
    start, environment = launcher("openmpi5", "a", "b")
    program, rounds, _ = mpi_program(vendors_programs, "openmpi5")
    run = [*RUN[:-1], "--simulate-vendor", vendor, "--"]
    command = [*run, *start, *program] if form == "outside" else [*start, *run, *program]
    assert launch(command, environment).returncode == 0
    report = report_of("trace.json")
    assert (report["findings"][0]["bytes"], report["gaps"]) == (4 * rounds * 8 * MIB, ())
    devices = sorted((each["host"], each["uuid"], each["vendor"]) for each in report["devices"])
    assert devices == [(host, "0000:03:00.0", vendor) for host in "ab"]
    assert abs(report["growth"]["unexplained_bytes"]) <= 16 * MIB


@pytest.mark.parametrize("form", ["outside", "inside-out"])
def test_reclaiming_reaches_every_node(programs, form):
    start, environment = launcher("openmpi5", "a", "b")
    program, rounds, _ = mpi_program(programs, "openmpi5")
    run = [*RUN[:-1], "--reclaim-from", "mpi_cache", "--"]
    command = [*run, *start, *program] if form == "outside" else [*start, *run, *program]
    assert launch(command, environment).returncode == 0
    (finding,) = report_of("trace.json")["findings"]
    assert (finding["verdict"], ranks_by_host(finding)) == ("leak", {"a": [0, 1], "b": [2, 3]})
    assert finding["reclaimed_bytes"] >= 4 * (rounds - 1) * 8 * MIB


def test_last_rank_sums_up_a_trace_that_goes_nowhere(programs):
    start, environment = launcher("openmpi5", "a", "b")
    program, _, _ = mpi_program(programs, "openmpi5")
    done = launch([*start, *RUN[:-1], "-o", "/dev/null", "--", *program], environment)
    assert (done.returncode, done.stderr.count("LEAK "), "ranks 0-3" in done.stderr) == (0, 1, True)
    assert (leftovers(), list(Path().glob("*.parts"))) == ([], [])


def test_remote_rank_gets_no_pools_and_keeps_its_preload_functions_arguments_and_status(programs):
    start, environment = launcher("openmpi5", socket.gethostname(), "b")
    environment["BASH_FUNC_module%%"] = "() { echo loaded; }"
    balanced = programs.build("hazards/balanced")
    script = f'{balanced}; echo $GPULEAK_NO_POOLS $(module) "$1" ${{LD_PRELOAD##*:}}; sleep 1'
    script += "; exit $((PMIX_RANK / 3 * 7))"
    run = [*RUN[:-1], "--no-pools", "--"]
    passed = ["-x", "BASH_FUNC_module%%", "-x", "LD_PRELOAD=libm.so.6"]
    done = launch([*run, *start, *passed, "bash", "-c", script, "bash", "a  'b"], environment)
    assert (done.returncode, done.stdout) == (7, "1 loaded a  'b libm.so.6\n" * 4)
    assert [len(node.processes) for node in read_trace(Path("trace.json")).nodes] == [2, 2]


def test_node_without_gpuleaks_python_runs_untraced_and_is_named(programs):
    start, environment = launcher("hydra", "a", "b")
    program, _, _ = mpi_program(programs, "hydra")
    Path("ssh").rename("real_ssh")
    python = os.path.realpath(sys.executable)
    Path("ssh").write_text(
        f'#!/bin/sh\n[ "$2" != b ] || set -- b "mount --bind /bin/false {python};" '
        f'"$(shift 2; echo "$@")"\nexec {os.getcwd()}/real_ssh "$@"\n'
    )
    Path("ssh").chmod(0o755)
    Path("machine").mkdir()
    machine = ["-genv", "GPULEAK_SIMULATED_MACHINE", os.path.abspath("machine")]
    assert launch([*RUN, *start, *machine, *program], environment).returncode == 0
    report = report_of("trace.json")
    assert ranks_by_host(report["findings"][0]) == {"a": [0, 1]}
    assert ["rank(s) 2-3" in each for each in report["gaps"]] == [True]


def test_node_that_dies_with_its_disk_costs_only_its_last_interval(programs):
    ssh, command = make_ssh(), [*RUN, programs.build("hazards/long_job"), 4000, 15]
    a, b = (
        start_on(ssh, node, command, GPULEAK_PART_SECONDS=0.5, **as_task(rank))
        for rank, node in enumerate("ab")
    )

    def seconds_saved_by_b():
        parts = list(Path().glob("*.parts/b-*"))
        return read_trace(parts[0]).nodes[0].moments_ns[-1] / 1e9 if parts else 0

    wait_for(lambda: seconds_saved_by_b() > 1.5)
    assert "ranks 0-1" in gpuleak("report").stdout
    saved_s = seconds_saved_by_b()
    b.kill()
    b.communicate()
    shutil.rmtree("nodes/b/disk")
    # Long enough for its silence to mean that it is dead.
    time.sleep(1.5)
    Path("stop").touch()
    assert b"LEAK" in a.communicate()[1]
    report = report_of("trace.json")
    assert ranks_by_host(report["findings"][0]) == {"a": [0], "b": [1]}
    (gap,) = report["gaps"]
    assert gap.startswith("b: This node last reported") and "rank(s) 1" in gap
    assert read_trace(Path("trace.json")).nodes[1].moments_ns[-1] / 1e9 >= saved_s
    assert (a.returncode, leftovers()) == (0, [])


def test_sigterm_saves_a_part_at_once_and_merge_joins_copies(programs):
    ssh, leaker = make_ssh(), programs.build("hazards/long_job")
    command = [*RUN, "sh", "-c", f"trap '' TERM; {leaker} 4000 15"]
    nodes = [start_on(ssh, node, command, **as_task(rank)) for rank, node in enumerate("ab")]
    for node in "ab":
        wait_for(lambda node=node: list(Path().glob(f"nodes/{node}/disk/*/latest.json")))
    for pid in procfs.family(*(each.pid for each in nodes)):
        if b"gpuleak" in os.fsencode(" ".join(procfs.read_command(pid)[:4])):
            os.kill(pid, signal.SIGTERM)
    wait_for(
        lambda: sum(bool(read_trace(e).nodes[0].holdings) for e in Path().glob("*.parts/*.gz")) == 2
    )
    for each in nodes:
        each.kill()
        each.communicate()
    copies = [shutil.copy(each, f"copy-{each.name}") for each in Path().glob("*.parts/*.gz")]
    assert gpuleak("merge", *copies, copies[0], "-o", "joined.json").returncode == 0
    report = report_of("joined.json")
    assert ranks_by_host(report["findings"][0]) == {"a": [0], "b": [1]}
    assert [each[:2] for each in report["gaps"]] == ["a:", "b:"]
    assert gpuleak("check", "trace.json").returncode == 1


def test_nodes_that_never_overlap_still_give_one_trace_and_a_rerun_keeps_it(programs):
    ssh, command = make_ssh(), [*RUN, programs.build("hazards/balanced")]
    for rank, node in ((0, "a"), (2, "b")):
        start_on(ssh, node, command, **as_task(rank, 3)).communicate()
    assert ["rank(s) 1," in each for each in report_of("trace.json")["gaps"]] == [True]
    start_on(ssh, "a", command, **as_task(0, 3)).communicate()
    assert [len(read_trace(Path(e)).nodes) for e in ("trace.1.json", "trace.json")] == [2, 1]
    assert report_of("trace.json")["complete"]


@pytest.mark.parametrize("form", ["outside", "inside-out"])
def test_torchrun_on_each_node_gives_one_trace(programs, form):
    torchrun = os.environ.get("GPULEAK_TEST_TORCHRUN") or pytest.skip("no torchrun named")
    ssh, program = make_ssh(), programs.build("cases/stale_import")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    start = [torchrun, "--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    nodes = []
    for rank, node in enumerate("ab"):
        own = [*start, "--master_port", port, "--node-rank", rank, "--no-python"]
        command = [*RUN, *own, program] if form == "outside" else [*own, *RUN, program]
        nodes.append(start_on(ssh, node, command))
    said = [each.communicate()[1] for each in nodes]
    assert [each.returncode for each in nodes] == [0, 0], said
    report = report_of("trace.json")
    assert ranks_by_host(report["findings"][0]) == {"a": [0, 1], "b": [2, 3]}
    assert (report["gaps"], leftovers()) == ((), [])


def test_only_a_launchers_own_tasks_are_members():
    task = {name: str(value) for name, value in as_task(1).items()}
    assert find_membership(["app"], task)[1:3] == ("1", 2)
    for other in (
        {"SLURM_STEP_NUM_TASKS": "1"},
        {"SLURM_PTY_PORT": "1"},
        {"SLURM_STEP_ID": "4294967290"},
    ):
        assert find_membership(["app"], task | other) is None
    assert find_membership(["app"], task | {"SLURM_STEP_ID": "1"}) != find_membership(["app"], task)
    shell = task | {"SLURM_PTY_PORT": "1", "PALS_APID": "1.0", "PALS_RANKID": "0"}
    assert find_membership(["app"], shell) is None
    assert find_membership(["torchrun", "--nnodes=1", "a.py"], {}) is None
    assert find_membership(["torchrun", "--nnodes", "1:4", "a.py"], {})


@pytest.mark.parametrize(
    "variables_of",
    [
        lambda rank: {
            "FLUX_JOB_ID": "f2Hx",
            "FLUX_TASK_RANK": rank,
            "FLUX_JOB_SIZE": 2,
            "PMI_RANK": rank,
            "PMI_SIZE": 2,
            "PALS_APID": 81923,
            "PALS_RANKID": rank,
            # The Flux instance was itself started by Slurm, on more nodes.
            **as_task(rank + 4, 8),
        },
        lambda rank: {"PALS_APID": "6f0c4e9a-51d2-4b7e-9c3a-0d8e2f6b1a47", "PALS_RANKID": rank},
    ],
    ids=["flux", "pals"],
)
def test_ranks_with_a_launchers_variables_join_one_trace(programs, variables_of):
    ssh, command = make_ssh(), [*RUN, programs.build("cases/stale_import")]
    nodes = [start_on(ssh, node, command, **variables_of(rank)) for rank, node in enumerate("ab")]
    assert [b"trace of its own" in each.communicate()[1] for each in nodes] == [False, False]
    report = report_of("trace.json")
    assert (ranks_by_host(report["findings"][0]), report["gaps"]) == ({"a": [0], "b": [1]}, ())
    assert (list(Path().glob("trace.*")), leftovers()) == ([Path("trace.json")], [])


def test_rank_that_cannot_be_joined_says_so():
    variables = {**os.environ, "PMI_RANK": "0", "PMI_SIZE": "4"}
    assert (
        "PMI_RANK=0 makes this one rank of several" in gpuleak("run", "true", env=variables).stderr
    )
    assert "of several" not in gpuleak("run", "--alone", "true", env=variables).stderr
    assert "of several" not in gpuleak("run", "true", env=variables | {"PMI_SIZE": "1"}).stderr


def test_rank_runs_untraced_when_its_node_has_no_room_for_journals(programs):
    variables = {**os.environ, **{name: str(value) for name, value in as_task(0).items()}}
    done = gpuleak("run", "--journal-dir=absent", "sh", "-c", "echo ran; exit 5", env=variables)
    assert (done.returncode, done.stdout, "is not traced" in done.stderr) == (5, "ran\n", True)


def test_read_only_install_works(programs):
    import gpuleak as package

    folders = {sys.prefix, str(Path(package.__file__).parent), str(hook_path().parent)}
    script = "".join(f"mount --bind -o ro {each} {each}; " for each in sorted(folders))
    command = ["unshare", "-m", "sh", "-ec", script + 'exec "$@"', "sh", *RUN]
    subprocess.run([*command, programs.build("hazards/balanced")], check=True, capture_output=True)
    assert report_of("trace.json")["call_count"] == 11
