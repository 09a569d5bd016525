"""Inside the real frameworks' pools after an attach: on a GPU under --gpu, else on the stand-in."""

import os
import re
import signal
import subprocess
import time

import pytest
from support.commands import GPULEAK, gpuleak, report_of, wait_for
from support.programs import SOURCES, line_of
from support.running import hook_threads, running, standin_environment

pytestmark = [pytest.mark.any_driver, pytest.mark.slow]

BLOCK_BYTES = 256 << 10


@pytest.fixture
def server(frameworks, on_gpu):
    environment = {**os.environ, **frameworks.environment}
    environment = environment if on_gpu else standin_environment(environment)
    command = [frameworks.python, SOURCES / "python/pool_servers.py"]
    return lambda name: running([*command, name], environment)


def attach(job, *flags):
    """For 400 steps and not by the clock: on a busy machine a walk may take seconds."""
    command = [*GPULEAK, "attach", *flags, str(job.pid)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as attached:
        try:
            assert any("recording" in line for line in attached.stderr)
            first = os.path.getsize("steps")
            wait_for(lambda: os.path.getsize("steps") >= first + 400, 120)
        finally:
            attached.send_signal(signal.SIGINT)
        print(output := attached.stderr.read())
    assert (attached.returncode, job.poll()) == (0, None), output
    wait_for(lambda: not hook_threads(job.pid))
    return report_of("trace.json")


@pytest.mark.parametrize(
    ("name", "package"), [("outputs", "torch"), ("jax", "jax"), ("rmm", "rmm")]
)
def test_leak_has_its_line_and_keeper_and_again_on_a_second_attach(
    server, frameworks, name, package
):
    frameworks.require(package)
    with server(name) as job:
        reports = attach(job), attach(job)
    assert job.rest == "done\n"
    for report in reports:
        (finding,) = (each for each in report["findings"] if each["verdict"] != "bounded")
        assert (finding["kind"], finding["verdict"]) == ("pool-block-pile-up", "leak")
        assert finding["holder"]["site"]["line"] == line_of("python/pool_servers", name)
        assert re.fullmatch(r".* history,list\[\d+\]", ",".join(finding["kept_by"]))
        assert finding["bytes"] == pytest.approx(finding["count"] * BLOCK_BYTES, rel=0.05)
        # A step takes 10 ms or more, and what came before the attach is not counted.
        assert finding["count"] < 100 * report["duration_s"]
        assert (report["unseen_pools"], report["gaps"]) == ((), ())


@pytest.mark.parametrize(
    "name",
    [
        "healthy_training",
        pytest.param("healthy_window", marks=pytest.mark.long),
        "healthy_window_and_averages",
    ],
)
def test_healthy_job_passes_and_the_switch_leaves_its_pool_unseen(server, name):
    with server(name) as job:
        seen, unseen = attach(job), attach(job, "--no-pools")
    assert {each["verdict"] for each in seen["findings"]} <= {"bounded"}
    assert (seen["unseen_pools"], unseen["unseen_pools"]) == ((), ("PyTorch",))


def test_leak_beside_a_window_that_gives_up_earlier_blocks_does_not_pass(server):
    with server("outputs_beside_a_window") as job:
        serious = (each for each in attach(job)["findings"] if each["verdict"] != "bounded")
    lines = {each["holder"]["site"]["line"] for each in serious}
    assert line_of("python/pool_servers", "outputs") in lines


def test_leak_is_found_when_the_job_ends_and_frees_its_earlier_blocks(server):
    with server("outputs") as job:
        time.sleep(3)
        ending = subprocess.Popen(["sh", "-c", "sleep 3; touch stop"])
        assert gpuleak("attach", job.pid).returncode == ending.wait() == 0
    (finding,) = (e for e in report_of("trace.json")["findings"] if e["verdict"] != "bounded")
    assert (finding["verdict"], finding["count"] >= 10) == ("leak", True)
