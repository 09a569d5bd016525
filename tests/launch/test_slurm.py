"""A real Slurm with two nodes, on the stand-in driver."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support.cluster import leftovers, needs_nodes, ranks_by_host
from support.commands import GPULEAK, MIB, report_of
from support.metrics import read_metrics
from support.recorded import TESTS

pytestmark = [
    needs_nodes,
    pytest.mark.skipif(not shutil.which("slurmctld"), reason="no Slurm"),
    pytest.mark.slow,
]
RUN = f"{shlex.join(GPULEAK)} run --simulate"
EVERYONE = {"a": [0, 1], "b": [2, 3]}


def test_both_forms_give_one_trace_also_at_the_time_limit(programs):
    """One test, because Slurm looks at time limits only every 30 s."""
    short, long = programs.build("cases/stale_import"), programs.build("hazards/long_job")
    script = f"""
        mount --bind $TMPDIR /mnt
        export TMPDIR=/mnt
        submit() {{ sbatch --parsable -N2 -n4 --ntasks-per-node=2 -t5 -o $1.log --wrap "$2"; }}
        one=$(submit limit-outside "{RUN} -o limit-outside.json -- srun {long} 4000 200")
        two=$(submit limit-inside "srun {RUN} -o limit-inside.json -- {long} 4000 200")
        place="-N2 -n4 --ntasks-per-node=2"
        {RUN} -o outside.json --metrics job.prom -- srun $place {short}
        srun $place {RUN} -o inside.json --metrics {{host}}.prom -- {short}
        for job in $one $two; do scontrol update job $job EndTime=now+1; done
        while [ -n "$(squeue -h)" ]; do sleep 0.2; done
        scontrol show job | grep -c JobState=TIMEOUT"""
    done = subprocess.run(
        [TESTS / "programs/cluster/with_slurm", "sh", "-ec", script],
        capture_output=True,
        text=True,
        timeout=150,
    )
    assert (done.returncode, done.stdout) == (0, "2\n"), done.stderr
    for name in ("outside", "inside", "limit-outside", "limit-inside"):
        report = report_of(f"{name}.json")
        finding = report["findings"][0]
        assert (finding["verdict"], ranks_by_host(finding)) == ("leak", EVERYONE), name
        assert (report["gaps"], bool(report["exit_status"])) == ((), "limit" in name), name
        if "limit" not in name:
            # These ranks do not wait for each other, so their peaks need not fall together.
            assert finding["bytes_by_holder"] == (40 * 8 * MIB,) * 4
    assert (len(list(Path().glob("*.json"))), leftovers()) == (4, [])
    for name, hosts in (("job", ["a", "b"]), ("a", ["a"]), ("b", ["b"])):
        metrics = read_metrics(f"{name}.prom")
        assert sorted(each.labels["host"] for each in metrics.named("device_used_bytes")) == hosts
        assert (metrics.verdicts(), metrics.values("gaps")) == (["leak"], [0]), name
