"""MIG instances and unified memory, as the stand-in's NVML answers for them."""

import os

import pytest
from support.cases import assert_matches_nvml, assert_passes, only_finding
from support.commands import gpuleak, report_of
from support.running import running, standin_environment

pytestmark = pytest.mark.parametrize("devices", ["mig", "unified"])


@pytest.fixture(autouse=True)
def simulated_devices(monkeypatch, devices):
    monkeypatch.setenv("GPULEAK_SIMULATED_DEVICES", devices)


def test_leak_is_measured_and_its_twin_passes(case, devices):
    traced = case("stale_import")
    assert_matches_nvml(traced, only_finding(traced, "stranded-ipc-mapping", "leak"))
    assert traced.report["growth"]["observed_bytes"] > 0
    (device,) = traced.report["devices"]
    assert device["uuid"].startswith("MIG-" if devices == "mig" else "GPU-")
    assert ("sum of its processes" in str(traced.report["notes"])) == (devices == "unified")
    assert_passes(case("stale_import", "healthy"))


def test_growth_that_no_call_shows_is_still_found(case):
    only_finding(case("hidden_growth"), "unexplained-growth", "leak")


def test_attach_finds_the_processes_and_doctor_is_content(programs, devices):
    environment = standin_environment(os.environ)
    name = "MIG-5151" if devices == "mig" else "all"
    with running([programs.build("hazards/long_job"), 4000, 15], environment):
        gpuleak("attach", "--gpu", name, "--duration=0.8", env=environment)
    report = report_of("trace.json")
    assert (report["verdict"], report["process_count"], report["gaps"]) == ("leak", 2, ())
    said = " ".join(gpuleak("doctor", env=environment).stdout.split())
    assert "ok NVML" in said and "ok Attach redirected the driver's calls" in said
