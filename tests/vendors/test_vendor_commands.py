"""Each command on a machine that has only AMD's or only Intel's driver."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import GPULEAK, MIB, gpuleak, report_of, wait_for
from support.running import running, standin_environment

pytestmark = pytest.mark.parametrize("vendor", ["amd", "intel"])
SOURCES = {"amd": "amdgpu", "intel": "Sysman"}
CAVEAT = "has never met a real GPU"


def words(text):
    return " ".join(text.split())


@pytest.fixture
def machine(vendor):
    """The environment of a machine whose only driver is that stand-in."""
    return standin_environment(os.environ, vendor)


def test_demo_finds_the_machines_vendor(vendor, machine):
    said = words(gpuleak("demo", env=machine).stdout)
    assert "LEAK 640 MiB stranded in 40 IPC mappings" in said and CAVEAT in said
    assert re.search(r"Freed by pid \d+ produce portable_demo.py:\d+", said)
    assert [each["vendor"] for each in report_of("trace.json")["devices"]] == [vendor]


@pytest.mark.vendors
def test_every_report_has_the_caveat_and_no_word_of_nvidias(case, vendor):
    case("stale_import")
    formats = ("text", "markdown", "json", "csv", "perfetto")
    reports = [gpuleak("report", "--format", each, "trace.json").stdout for each in formats]
    environment = {**os.environ, "GITHUB_ACTIONS": "true"}
    checked = gpuleak("check", "--junit", "junit.xml", "trace.json", env=environment)
    reports += [checked.stdout, Path("junit.xml").read_text()]
    reports += [gpuleak("diff", "trace.json", "trace.json").stdout]
    for report in reports:
        assert CAVEAT in words(report) and not re.search("NVML|CUDA|NVIDIA", report)
    assert checked.returncode == 1 and f"{SOURCES[vendor]} " in reports[0]
    assert CAVEAT in gpuleak("report", "--format", "html", "trace.json").stdout
    assert CAVEAT in words(gpuleak("report", "--redact", "trace.json").stdout)


@pytest.mark.vendors
def test_check_runs_a_command(vendors_programs, vendor):
    command = (
        "--simulate-vendor",
        vendor.upper(),
        "--",
        vendors_programs.build("cases/stale_import"),
    )
    assert [gpuleak("check", *command, *twin).returncode for twin in ([], ["healthy"])] == [1, 0]


@pytest.mark.vendors
def test_doctor_runs_the_conformance_checks(vendor, machine):
    done = gpuleak("doctor", env=machine)
    said = words(done.stdout)
    assert done.returncode == 0 and f"ok {SOURCES[vendor]} " in said and "ok Tracing found" in said
    assert said.count("ok Conformance") == 10 and "NOT TRUE" not in said
    assert f"{CAVEAT}. These checks were simulated" in said and "NVML" not in said


@pytest.mark.vendors
def test_doctor_names_the_assumption_that_a_machine_breaks(vendor, machine):
    quirk, broken = {
        "amd": ("keeps-exports", "an export alone keeps nothing (+256 MiB)"),
        "intel": ("hidden", "256 MiB show on the device (+0 MiB)"),
    }[vendor]
    done = gpuleak("doctor", env=machine | {"GPULEAK_SIMULATED_DEVICES": quirk})
    assert f"NOT TRUE: {broken}" in words(done.stdout)


@pytest.mark.vendors
@pytest.mark.parametrize("flags", [["--no-inject"], []])
def test_attach_watches_the_processes_from_outside(vendors_programs, vendor, machine, flags):
    with running([vendors_programs.build("hazards/long_job"), 4000, 15], machine) as job:
        target = ["--gpu", "03:00"] if flags else [job.pid]
        done = gpuleak("attach", *flags, "--duration=1", *target, env=machine if flags else None)
    report = report_of("trace.json")
    assert (report["simulated"], report["process_count"]) == (True, 2), done.stderr
    assert report["process_growth"][0]["growth_bytes"] > 32 * MIB
    assert report["findings"][0]["kind"] == "unexplained-growth"
    assert f"watched through {SOURCES[vendor]} alone" in report["gaps"][0]
    assert ("is watched as with --no-inject" in done.stderr) == (not flags)


@pytest.mark.vendors
def test_watch_follows_a_running_job(vendors_programs, vendor):
    program = vendors_programs.build("hazards/long_job")
    command = [*GPULEAK, "run", "--simulate-vendor", vendor, "--", program, "4000", "15"]
    with running(command, os.environ, stderr=subprocess.DEVNULL):
        said = wait_for(
            lambda: "LEAK" in (text := gpuleak("watch", "--once", "trace.json").stdout) and text
        )
    assert "0000:03:00.0" in said and CAVEAT in words(said)


@pytest.mark.vendors
def test_pytest_plugin_takes_the_vendor(vendor):
    Path("test_leak.py").write_text(
        "from gpuleak.workflows.programs.runtimes import RUNTIMES\n"
        f"runtime = RUNTIMES['{vendor}']()\n"
        "def test_frees(): runtime.free(runtime.allocate(64 << 20))\n"
        "def test_keeps():\n"
        "    for _ in range(40): runtime.allocate(64 << 20)\n"
    )
    command = [
        sys.executable,
        "-m",
        "pytest",
        f"--gpuleak-simulate-vendor={vendor}",
        "test_leak.py",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "2 test(s) made traced calls" in done.stdout
    assert "test_keeps" in done.stdout and "test_frees" not in done.stdout and CAVEAT in done.stdout
