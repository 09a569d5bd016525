"""Finds out what this machine can trace and sample, by trying."""

import importlib.util
import json
import os
import platform
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from gpuleak import __version__
from gpuleak.attach.targets import yama_obstacle
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.model import Diagnosis
from gpuleak.errors import GpuleakError
from gpuleak.reports import wording
from gpuleak.sampler.devices import Devices
from gpuleak.sampler.source import SourceUnavailable
from gpuleak.system.installation import MACHINE_VARIABLE, hook_path
from gpuleak.system.units import MIB, format_bytes, format_exit
from gpuleak.system.vendors import NVIDIA, VENDORS, Vendor
from gpuleak.workflows.driver import Driver, find_driver
from gpuleak.workflows.programs import command_for, demo_command
from gpuleak.workflows.run import run_job
from gpuleak.workflows.trial_attach import find_attach_problem

OK, LIMITED, BROKEN = "ok", "limited", "broken"
_TRIAL_ROUNDS = 12
_CONFORMANCE_S = 120
_NEEDS = {
    "nvidia": "It comes with the NVIDIA driver; a container needs the `utility` driver capability.",
    "amd": "It needs to read /sys/class/kfd and /sys/bus/pci.",
    "intel": "It needs a Level Zero loader and driver with zesInit, from 2023 or later.",
}


class Check(NamedTuple):
    """One line of `doctor`'s answer."""

    name: str
    status: str
    detail: str


def examine() -> Iterator[Check]:
    system = f"{platform.machine()}, {' '.join(platform.libc_ver())}"
    yield Check("System", OK, f"{system}, Python {platform.python_version()}")
    try:
        yield Check("Hook", OK, str(hook_path()))
    except GpuleakError as error:
        yield Check("Hook", BROKEN, str(error))
        return
    yield _check_journal_space()
    driver = find_driver()
    yield _check_driver(driver)
    vendor = VENDORS[driver.vendor]
    yield _check_source(vendor)
    yield from _try_tracing(NVIDIA if driver.problem else vendor, driver.problem is not None)
    yield _check_attaching(driver)
    if not (driver.problem or vendor.has_met_hardware):
        yield from _check_conformance(vendor)
    if preload := os.environ.get("LD_PRELOAD"):
        yield Check("LD_PRELOAD", OK, f"{preload} stays in force, after the hook")


def _check_journal_space() -> Check:
    folder = tempfile.gettempdir()
    free_bytes = shutil.disk_usage(folder).free
    detail = f"{folder} has {format_bytes(free_bytes)} free"
    if free_bytes < 256 * MIB:
        return Check("Journals", LIMITED, f"{detail}. Name a larger folder with --journal-dir.")
    return Check("Journals", OK, detail)


def _check_attaching(driver: Driver) -> Check:
    if not (vendor := VENDORS[driver.vendor]).can_inject:
        return Check("Attach", LIMITED, f"for {vendor.runtime} only with --no-inject")
    if platform.machine() != "x86_64":
        return Check("Attach", LIMITED, f"on {platform.machine()} only with --no-inject")
    if obstacle := yama_obstacle():
        return Check("Attach", LIMITED, f"{obstacle}.")
    if not driver.version:
        return Check("Attach", LIMITED, "not tried, since there is no driver")
    if problem := find_attach_problem():
        return Check("Attach", LIMITED, f"{problem}.")
    return Check("Attach", OK, "redirected the driver's calls in a running program")


def _check_driver(driver: Driver) -> Check:
    if driver.problem:
        advice = "Use a GPU node, or give the container its GPUs. `run --simulate` works here."
        return Check("Driver", LIMITED, f"{driver.problem}. {advice}")
    if driver.vendor != NVIDIA.name:
        return Check("Driver", OK, f"{VENDORS[driver.vendor].runtime}, {driver.count} GPU(s)")
    detail = f"CUDA {driver.version // 1000}.{driver.version % 1000 // 10}, {driver.count} GPU(s)"
    if driver.version < 12000:
        return Check("Driver", LIMITED, f"{detail}. gpuleak is made for CUDA 12 drivers or newer.")
    return Check("Driver", OK, detail)


def _check_source(vendor: Vendor) -> Check:
    advice = f"Calls can be traced without it, but growth cannot be measured. {_NEEDS[vendor.name]}"
    try:
        gpus = [each for each in Devices().inventory.gpus if each.vendor == vendor.name]
    except SourceUnavailable as error:
        return Check(vendor.source, LIMITED, f"{error.reasons.get(vendor.name, error)}. {advice}")
    if not gpus:
        return Check(vendor.source, LIMITED, f"it gives no figures. {advice}")
    names = ", ".join(dict.fromkeys(gpu.name for gpu in gpus))
    unified = "; memory is unified, so only processes are measured" * any(
        gpu.is_unified for gpu in gpus
    )
    return Check(vendor.source, OK, f"driver {gpus[0].driver_version}, {names}{unified}")


def _try_tracing(vendor: Vendor, simulate: bool) -> Iterator[Check]:
    if vendor is NVIDIA and importlib.util.find_spec("cuda") is None:
        yield Check("Tracing", LIMITED, "not tried. Run `pip install cuda-bindings` to try it.")
        return
    where = "on the simulated GPU" if simulate or MACHINE_VARIABLE in os.environ else "on the GPU"
    outcome = run_job(demo_command(vendor, _TRIAL_ROUNDS), None, simulate=simulate)
    diagnosis = diagnose(outcome.trace) if outcome.trace else None
    if outcome.exit_status or diagnosis is None:
        advice = "Run `gpuleak demo` to see its error."
        yield Check("Tracing", BROKEN, f"a small {vendor.runtime} program failed {where}. {advice}")
        return
    is_found = _found_trial_leak(diagnosis)
    detail = f"{'found' if is_found else 'missed'} a deliberate leak between two processes {where}"
    yield Check("Tracing", OK if is_found else BROKEN, detail)
    for limit in (*diagnosis.gaps, *diagnosis.notes):
        if limit not in diagnosis.caveats:
            yield Check("Tracing", LIMITED, limit)
    if not vendor.has_met_hardware:
        is_explained = abs(diagnosis.growth.unexplained_bytes or 0) <= 16 * MIB
        is_measured = bool(diagnosis.growth.observed_bytes)
        yield _point(
            "the leak explains the growth",
            is_measured and is_explained,
            wording.growth(diagnosis.growth),
        )


def _point(assumed: str, holds: bool, seen: str) -> Check:
    verdict = "" if holds else "NOT TRUE: "
    return Check("Conformance", OK if holds else LIMITED, f"{verdict}{assumed} ({seen})")


def _check_conformance(vendor: Vendor) -> Iterator[Check]:
    """In a process of its own, since a driver may crash or hang."""
    try:
        done = subprocess.run(
            command_for("conformance", vendor.name), capture_output=True, timeout=_CONFORMANCE_S
        )
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        output = done.stdout
        problem = done.returncode and f"it {format_exit(done.returncode)}. {last_words}"
    except subprocess.TimeoutExpired as expiry:
        output, problem = expiry.stdout or b"", f"it took over {_CONFORMANCE_S} s"
    # A runtime may print too.
    yield from (_point(*json.loads(e)) for e in output.splitlines() if e.startswith(b'["'))
    if problem:
        yield Check("Conformance", LIMITED, f"the checks did not finish: {problem}")
    request = "Please send us all of this output, from a GPU that nothing else was using."
    if MACHINE_VARIABLE in os.environ:
        request = "These checks were simulated, and say nothing of one."
    support = f"gpuleak {__version__}'s {vendor.title} support"
    yield Check("Trust", LIMITED, f"{support} has never met a real GPU. {request}")


def _found_trial_leak(diagnosis: Diagnosis) -> bool:
    found = {(finding.kind, finding.count) for finding in diagnosis.findings}
    return ("stranded-ipc-mapping", _TRIAL_ROUNDS) in found
