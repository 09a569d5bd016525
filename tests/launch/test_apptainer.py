"""The real Apptainer, which GPULEAK_TEST_APPTAINER names, on the stand-in driver."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cluster import as_task, leftovers, make_ssh, needs_nodes, ranks_by_host, start_on
from support.commands import GPULEAK, MIB, gpuleak, report_of, wait_for
from support.programs import line_of

from gpuleak.system.installation import standin_folder

APPTAINER = Path(os.environ.get("GPULEAK_TEST_APPTAINER", ""))
pytestmark = [
    needs_nodes,
    pytest.mark.skipif(not APPTAINER.name, reason="no Apptainer named"),
    pytest.mark.slow,
]
RUN = [*GPULEAK, "run", "--simulate", "--"]
SEARCH_PATH = f"{APPTAINER.parent}:{os.environ['PATH']}"

# Like srun, it passes the whole environment on. Its nodes have disks of their own.
SRUN = """#!/bin/bash
for rank in 0 1; do
    task="SLURM_JOB_ID=1 SLURM_STEP_ID=0 SLURM_PROCID=$rank SLURM_STEP_NUM_TASKS=2 TMPDIR=/mnt"
    mapfile -d '' variables </proc/$$/environ
    env -u LD_PRELOAD "$PWD/ssh" node$rank \\
        "cd $PWD; mount -t tmpfs none $TMPDIR; exec env ${variables[*]@Q} $task ${*@Q}" &
done
wait -n && wait -n
"""


@pytest.fixture(autouse=True)
def image(programs):
    for folder in ("app", "usr", "etc", "tmp", "proc", "sys", "dev", "var/tmp", "root", "data"):
        Path("image", folder).mkdir(parents=True)
    for link in ("bin", "lib", "lib64"):
        Path("image", link).symlink_to(f"usr/{link}")
    shutil.copy(programs.build("cases/stale_import"), "image/app")
    Path("data").mkdir()
    Path("data/input").write_text("the user's data\n")


def in_container(script, name="apptainer", options=("--containall",)):
    start = [APPTAINER.with_name(name), "exec", "--userns", *options, "--bind", "/usr"]
    return [*start, "--env", f"LD_LIBRARY_PATH={standin_folder()}", "image", "sh", "-ec", script]


def binds(prefix):
    return {"PATH": SEARCH_PATH, f"{prefix}_BIND": f"{Path('data').absolute()}:/data"}


@pytest.mark.parametrize(
    ("prefix", "name"), [("SINGULARITY", "apptainer"), ("APPTAINER", "singularity")]
)
@pytest.mark.parametrize("form", ["outside", "inside-out"])
def test_two_nodes_give_one_trace_and_keep_the_users_binds(form, prefix, name):
    # These nodes' /proc cannot be mounted again, as --containall would.
    options = ("--contain", "--cleanenv")
    ssh, command = make_ssh(), in_container("cat /data/input; /app/stale_import", name, options)
    if form == "outside":
        Path("srun").write_text(SRUN)
        Path("srun").chmod(0o755)
        done = gpuleak(*RUN[3:], "./srun", *command, env=os.environ | binds(prefix))
        output, errors, statuses = done.stdout, done.stderr, [done.returncode] * 2
    else:
        nodes = [
            start_on(ssh, f"node{rank}", [*RUN, *command], **as_task(rank), **binds(prefix))
            for rank in range(2)
        ]
        output, errors = (
            b"".join(e).decode() for e in zip(*(n.communicate() for n in nodes), strict=True)
        )
        statuses = [each.returncode for each in nodes]
    assert (statuses, output) == ([0, 0], "the user's data\n" * 2), errors
    report = report_of("trace.json")
    (finding,) = report["findings"]
    assert (finding["verdict"], finding["bytes"]) == ("leak", 2 * 320 * MIB)
    assert sorted(ranks_by_host(finding)) == ["node0", "node1"]
    assert (report["gaps"], leftovers()) == ((), [])


def test_container_that_a_script_starts_gets_the_hook_and_its_own_files_names(programs):
    shutil.copy(programs.build("hazards/long_job"), "image/app")
    script = shlex.join(map(str, in_container("cd /data; exec /app/long_job 4000 15")))
    environment = os.environ | binds("APPTAINER")
    with subprocess.Popen(
        [*RUN, "sh", "-c", script], env=environment, stdout=subprocess.PIPE
    ) as job:
        # Its files can be read only while it lives.
        job.stdout.readline()
        latest = Path("trace.json.journals/latest.json")
        wait_for(lambda: latest.exists() and report_of(latest)["findings"])
        Path("data/stop").touch()
        job.communicate()
    report = report_of("trace.json")
    site = report["findings"][0]["owner"]["site"]
    assert (site["module"], site["line"]) == ("/app/long_job", line_of("hazards/long_job", "free"))
    assert (job.returncode, report["complete"]) == (0, True)


@pytest.mark.parametrize("options", [(), ("--cleanenv",), ("--writable",)])
def test_container_has_the_preloads_that_it_has_untraced(options):
    command = in_container(
        "echo $LD_PRELOAD | tr : '\\n' | grep -v gpuleak_ | xargs", options=options
    )
    command.remove("--env"), command.remove(f"LD_LIBRARY_PATH={standin_folder()}")
    environment = os.environ | {"PATH": SEARCH_PATH, "LD_PRELOAD": "libm.so.6"}
    bare = subprocess.run(command, env=environment, capture_output=True, text=True)
    traced = gpuleak("run", *command, env=environment)
    assert (traced.returncode, traced.stdout) == (bare.returncode, bare.stdout)
    assert bare.returncode == 0, bare.stderr
