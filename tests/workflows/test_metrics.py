"""`--metrics` and `watch --format json`. GPULEAK_TEST_PROMTOOL names Prometheus's promtool."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace
from support.commands import GPULEAK, MIB, gpuleak, wait_for
from support.metrics import read_metrics
from support.recorded import HOSTILE, RECORDED, TESTS, hostile_sample

from gpuleak import GpuleakError
from gpuleak.reports.metrics import Metrics
from gpuleak.system.units import escape_controls
from gpuleak.trace.reader import read_trace
from gpuleak.workflows.metrics_file import MetricsFile, require_metrics_file
from gpuleak.workflows.status import status_of

PAGE = (TESTS.parent / "docs/always-on.md").read_text()
LEAKING, HEALTHY = RECORDED / "format-1.json", RECORDED / "openmpi4-unpinned.json.gz"


def metrics_of(trace, name="gpuleak.prom", **options):
    MetricsFile(Path(name), pytest.fail, **options).finish(trace)
    return read_metrics(name)


def test_metrics_and_json_lines_follow_a_running_job_to_its_end(programs):
    job_command = programs.build("hazards/leaks_until_told")
    command = [*GPULEAK, "run", "--simulate", "--metrics=job.prom", "--", job_command]
    with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as job:
        first = wait_for(lambda: (now := read_metrics("job.prom")).samples and now, 120)
        assert (first.values("simulated"), first.verdicts()) == ([1], ["incomplete"])
        job.stdin.write(b"round\n" * 40)
        wait_for(lambda: read_metrics("job.prom").values("finding_bytes") == [320 * MIB], 120)
        running = read_metrics("job.prom")
        with subprocess.Popen(
            [*GPULEAK, "watch", "--format=json"], stdout=subprocess.PIPE
        ) as watch:
            states = [json.loads(watch.stdout.readline())]
            job.stdin.close()
            states += map(json.loads, watch.stdout)
    ended = read_metrics("job.prom")
    assert (running.values("running"), ended.values("running")) == ([1], [0])
    assert (running.values("gaps"), ended.values("gaps")) == ([0], [0])
    assert (ended.verdicts(), ended.verdicts("device_verdict")) == (["leak"], ["leak"])
    assert {each.labels["run"] for each in ended.samples} == {"job"}
    assert [each["running"] for each in states] == [True] * (len(states) - 1) + [False]
    assert [each["findings"][0]["bytes"] for each in states] == [320 * MIB] * len(states)
    assert (states[-1]["devices"][0]["verdict"], states[-1]["simulated"]) == ("leak", True)


def test_time_until_full_is_the_free_memory_over_the_rate_and_absent_when_healthy():
    leaking = metrics_of(read_trace(RECORDED / "openmpi4-random.json.gz"))
    names = ("capacity_bytes", "used_bytes", "growth_bytes_per_second", "until_full_seconds")
    (capacity,), (used,), (rate,), (seconds,) = (leaking.values(f"device_{e}") for e in names)
    assert seconds == pytest.approx((capacity - used) / rate, rel=0.02)
    healthy = metrics_of(read_trace(HEALTHY))
    assert (healthy.verdicts(), healthy.verdicts("device_verdict")) == (["clean"], ["clean"])
    assert (healthy.values("device_until_full_seconds"), healthy.values("simulated")) == ([], [0])
    documented = set(re.findall(r"`(gpuleak_[a-z_]+)`", PAGE))
    assert documented == {each.name for each in leaking.samples}


def test_one_nodes_file_does_not_miss_the_other_nodes_ranks():
    trace = read_trace(HEALTHY)
    (node,) = trace.nodes
    processes = [replace(e, settings={"OMPI_COMM_WORLD_SIZE": "4"}) for e in node.processes]
    trace = replace(trace, nodes=[replace(node, processes=processes)])
    whole, own = metrics_of(trace), metrics_of(trace, is_one_node=True)
    assert (whole.values("gaps"), whole.verdicts("device_verdict")) == ([1], ["incomplete"])
    assert (own.values("gaps"), own.verdicts()) == ([0], ["clean"])


def test_series_are_bounded_and_keep_the_most_urgent():
    status = status_of(read_trace(LEAKING), is_running=True)
    (device,), (finding,) = status.diagnosis.devices, status.diagnosis.findings
    devices = [replace(device, uuid=str(n), seconds_until_full=4096 - n) for n in range(4096)]
    findings = [replace(finding, id=str(n), verdict="undecided") for n in range(50)]
    diagnosis = replace(status.diagnosis, devices=devices, findings=[*findings, finding])
    families = {
        e.name: e.samples for e in Metrics("", replace(status, diagnosis=diagnosis)).collect()
    }
    assert sum(map(len, families.values())) == 697
    assert [each.value for each in families["gpuleak_device_until_full_seconds"]] == [*range(1, 65)]
    assert families["gpuleak_finding_bytes"][0].labels["id"] == finding.id
    assert families["gpuleak_devices"][0].value == 4096


def test_names_from_a_trace_stay_text():
    sample = hostile_sample()
    (used,) = metrics_of(read_trace(sample)).named("device_used_bytes")
    assert used.labels["host"] == escape_controls(HOSTILE)
    (line,) = gpuleak("watch", sample, "--format=json").stdout.splitlines()
    assert (line.isprintable(), "##[" in line, json.loads(line)["command"]) == (
        True,
        False,
        [HOSTILE],
    )


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("notes.txt", "would be lost"),
        ("trace.json", "are both"),
        (".", "not a file"),
        ("/dev/null", "not a file"),
        ("absent/gpuleak.prom", "Cannot write"),
    ],
)
def test_file_that_cannot_be_replaced_again_and_again_is_refused(name, phrase):
    Path("notes.txt").write_text("mine")
    with pytest.raises(GpuleakError, match=phrase):
        require_metrics_file(Path(name), Path("trace.json"))


def test_failure_to_write_is_told_once_and_raises_nothing():
    said, trace = [], read_trace(LEAKING)
    file = MetricsFile(Path("gone/gpuleak.prom"), said.append)
    file.finish(trace)
    file.finish(trace)
    assert ["are out of date" in each for each in said] == [True]


def promtool(*arguments, **options):
    command = [os.environ["GPULEAK_TEST_PROMTOOL"], *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def assert_fires(alerts, path, **changed):
    """After 20 minutes of scraping the file, with some metrics' values changed."""
    series = [
        {
            "series": each.name
            + "{"
            + ",".join(f"{k}={json.dumps(v)}" for k, v in each.labels.items())
            + "}",
            "values": f"{changed.get(each.name.removeprefix('gpuleak_'), each.value):f}+0x20",
        }
        for each in read_metrics(path).samples
    ]
    firing = {
        "expr": 'group by (alertname) (ALERTS{alertstate="firing"})',
        "eval_time": "20m",
        "exp_samples": [{"labels": f'{{alertname="{each}"}}', "value": 1} for each in alerts],
    }
    test = {"interval": "1m", "input_series": series, "promql_expr_test": [firing]}
    Path("test.yml").write_text(json.dumps({"rule_files": ["alerts.yml"], "tests": [test]}))
    promtool("test", "rules", "test.yml")


@pytest.mark.slow
@pytest.mark.skipif("GPULEAK_TEST_PROMTOOL" not in os.environ, reason="no promtool named")
def test_promtool_accepts_the_metrics_and_the_documented_alerts_fire_on_the_demo():
    assert gpuleak("demo", "--simulate", "--metrics=demo.prom").returncode == 0
    metrics_of(read_trace(HEALTHY), "healthy.prom")
    metrics_of(read_trace(hostile_sample()), "hostile.prom")
    for name in ("demo", "healthy", "hostile"):
        promtool("check", "metrics", input=Path(f"{name}.prom").read_text())
    Path("alerts.yml").write_text(re.search(r"```yaml\n(groups:.*?)```", PAGE, re.S)[1])
    assert_fires(["GpuMemoryLeak"], "demo.prom")
    assert_fires(["GpuMemoryLeak", "GpuFullSoon"], "demo.prom", running=1)
    assert_fires([], "healthy.prom", running=1)
    blind = {"running": 1, "gaps": 1, "last_update_timestamp_seconds": 0}
    assert_fires(["GpuleakSilent", "GpuleakIncomplete"], "healthy.prom", **blind)
