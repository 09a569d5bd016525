"""Nodes on this machine, made by the scripts in tests/programs/cluster."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from support.recorded import TESTS

needs_nodes = pytest.mark.skipif(
    subprocess.run(
        ["unshare", "--uts", "--mount-proc", "--pid", "--fork", "--time", "true"],
        capture_output=True,
    ).returncode
    != 0,
    reason="making nodes needs root",
)


def make_ssh():
    Path("ssh").symlink_to(TESTS / "programs/cluster/on_node")
    return os.path.abspath("ssh")


def ranks_by_host(finding):
    ranks = {}
    for each in finding["holder"]["processes"]:
        ranks.setdefault(each["host"], []).append(each["rank"])
    return ranks


def leftovers(root="."):
    return [*Path(root).glob("*.parts"), *Path(root).glob("**/nodes/*/disk/gpuleak-*")]


def start_on(ssh, node, command, **variables):
    assignments = [f"{name}={value}" for name, value in variables.items()]
    line = f"cd {os.getcwd()} && exec {shlex.join(map(str, ['env', *assignments, *command]))}"
    return subprocess.Popen([ssh, node, line], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def as_task(rank, count=2):
    return {
        "SLURM_JOB_ID": 1,
        "SLURM_STEP_ID": 0,
        "SLURM_PROCID": rank,
        "SLURM_STEP_NUM_TASKS": count,
    }
