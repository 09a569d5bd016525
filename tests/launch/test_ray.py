"""Real Ray on two nodes, on the stand-in driver. GPULEAK_TEST_RAY names a Python that has it."""

import os
import subprocess

import pytest
from support.cluster import needs_nodes
from support.commands import GPULEAK, MIB
from support.programs import SOURCES
from support.ray_cluster import RayCluster

pytestmark = [needs_nodes, pytest.mark.slow]
PROGRAM = SOURCES / "python/ray_sync.py"
PAIRS_BYTES = 60 * 8 * MIB


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    python = os.environ.get("GPULEAK_TEST_RAY") or pytest.skip("no Ray named")
    cluster = RayCluster(tmp_path_factory.mktemp("ray"), python)
    try:
        cluster.start()
        yield cluster
    finally:
        cluster.stop()


def traced(cluster, scene, *options):
    run = [*GPULEAK, "run", "--simulate", "-o", os.path.abspath("trace.json"), *options]
    return [*run, "--", cluster.python, PROGRAM, scene]


def run_on_head(cluster, *command):
    done = subprocess.run(
        cluster.command_on("a", *command), capture_output=True, text=True, timeout=300
    )
    print(done.stdout, done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_submit(cluster):
    submit = [cluster.ray, "job", "submit", "--address=http://127.0.0.1:8265", "--"]
    run_on_head(cluster, *submit, *traced(cluster, "leak"))


@pytest.mark.parametrize("scene", ["healthy", "hidden", "local"])
def test_x(cluster, scene):
    run_on_head(cluster, *traced(cluster, scene, "--ray"))
