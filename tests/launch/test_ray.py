"""Real Ray on two nodes, on the stand-in driver. GPULEAK_TEST_RAY names a Python that has 2.61.

GPULEAK_TEST_LONG_RAY adds a minute of tests, which need ray[default].
"""

import os
import re
import subprocess
from pathlib import Path

import pytest
from support.cluster import leftovers, needs_nodes
from support.commands import GPULEAK, MIB, report_of
from support.metrics import read_metrics
from support.programs import SOURCES
from support.ray_cluster import RayCluster

pytestmark = [needs_nodes, pytest.mark.slow]
IS_LONG = "GPULEAK_TEST_LONG_RAY" in os.environ
long = pytest.mark.skipif(not IS_LONG, reason="no GPULEAK_TEST_LONG_RAY")
PROGRAM = SOURCES / "python/ray_sync.py"
PAIRS_BYTES = 60 * 8 * MIB


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    python = os.environ.get("GPULEAK_TEST_RAY") or pytest.skip("no Ray named")
    cluster = RayCluster(tmp_path_factory.mktemp("ray"), python)
    try:
        cluster.start(with_dashboard=IS_LONG)
        yield cluster
    finally:
        cluster.stop()


def traced(cluster, scene, *options, command="run"):
    output = os.path.abspath(f"{scene}.json")
    return [
        *GPULEAK,
        command,
        "--simulate",
        "-o",
        output,
        *options,
        "--",
        cluster.python,
        PROGRAM,
        scene,
    ]


def start_on_head(cluster, *command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(cluster.command_on("a", *command), **pipes)


def output_of(job, status=0):
    output = job.communicate(timeout=400)[0]
    assert job.returncode == status, output
    return output


def actors(attribution):
    return {(each["host"], each["name"]) for each in attribution["processes"]}


def test_jobs_on_two_nodes_each_give_one_trace_that_names_its_actors_and_misses_none(cluster):
    """It is one test because each of xdist's workers would start a cluster of its own."""
    metrics = os.path.abspath("ray.prom")
    command = traced(cluster, "leak", "--ray", "--wait", "--no-pools", f"--metrics={metrics}")
    output = output_of(start_on_head(cluster, *command))
    assert f"servers: {[('raylet', True, 'kept', None, '1')] * 2}" in output
    report = report_of("leak.json")
    (finding,) = report["findings"]
    assert (finding["verdict"], finding["bytes"], report["gaps"]) == ("leak", 2 * PAIRS_BYTES, ())
    assert actors(finding["holder"]) == {("a", "Server rollout-a"), ("b", "Server rollout-b")}
    assert actors(finding["owner"]) == {("a", "Trainer"), ("b", "Trainer")}
    assert read_metrics(metrics).verdicts("device_verdict") == ["leak", "leak"]

    output = output_of(start_on_head(cluster, *traced(cluster, "hidden", "--ray", "--wait")))
    assert f"servers: {[('raylet', True, 'kept', None, None)]}" in output
    report = report_of("hidden.json")
    assert (report["verdict"], report["call_count"]) == ("incomplete", 2 + 5 * 60)
    (gap,) = report["gaps"]
    assert re.match(r"1 Ray worker\(s\) ran untraced: a task \(pid \d+ on b\)", gap)

    for options, status in (([], 3), (["--no-ray"], 0)):
        command = traced(cluster, "driver", *options, command="check")
        output = output_of(start_on_head(cluster, *command), status)
        assert ("drove a Ray cluster" in output) == bool(status)
    assert [*leftovers(), *leftovers(cluster.folder)] == []


@long
@pytest.mark.parametrize(("scene", "command"), [("leak", "run"), ("healthy", "check")])
def test_submitted_job_needs_no_option(cluster, scene, command):
    submit = [cluster.ray, "job", "submit", "--address=http://127.0.0.1:8265", "--"]
    output_of(start_on_head(cluster, *submit, *traced(cluster, scene, command=command)))
    report = report_of(f"{scene}.json")
    leaked = [each["bytes"] for each in report["findings"] if each["verdict"] != "bounded"]
    assert leaked == [2 * PAIRS_BYTES] * (scene == "leak")
    assert (report["process_count"], report["gaps"]) == (4, ())


@long
def test_detached_actors_are_waited_for(cluster):
    job = start_on_head(cluster, *traced(cluster, "detached", "--ray", "--wait"))
    assert any("waiting for" in line for line in job.stdout)
    Path("go").touch()
    output_of(job)
    report = report_of("detached.json")
    (leak,) = (each for each in report["findings"] if each["verdict"] == "leak")
    assert (leak["bytes"], leak["owner"]["site"]["function"]) == (PAIRS_BYTES, "train_later")
    assert report["gaps"] == ()


@long
def test_ray_that_the_driver_starts_has_its_actors_named(cluster):
    output_of(start_on_head(cluster, *traced(cluster, "local", "--ray", "--wait")))
    report = report_of("local.json")
    (finding,) = report["findings"]
    assert (finding["bytes"], report["gaps"]) == (PAIRS_BYTES, ())
    assert actors(finding["holder"]) == {("a", "Server rollout-a")}


@long
def test_without_the_option_such_a_ray_lacks_only_the_actor_that_drops_the_hook(cluster):
    output_of(start_on_head(cluster, *traced(cluster, "local", "--wait")))
    (gap,) = report_of("local.json")["gaps"]
    assert re.match(r"ray::Server.* ran without the hook", gap)
