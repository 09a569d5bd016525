"""Finds out what this machine can trace and sample, by trying."""

import importlib.util
import os
import platform
import shutil
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from gpuleak.attach.targets import yama_obstacle
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.model import Diagnosis
from gpuleak.errors import GpuleakError
from gpuleak.sampler.devices import Devices
from gpuleak.sampler.source import SourceUnavailable
from gpuleak.system.installation import hook_path
from gpuleak.system.units import MIB, format_bytes
from gpuleak.workflows.driver import Driver, find_driver
from gpuleak.workflows.programs import command_for
from gpuleak.workflows.run import run_job
from gpuleak.workflows.trial_attach import find_attach_problem

OK, LIMITED, BROKEN = "ok", "limited", "broken"
_TRIAL_ROUNDS = 12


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
    yield _check_nvml()
    yield from _try_tracing(simulate=driver.problem is not None)
    yield _check_attaching(driver)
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
    detail = f"CUDA {driver.version // 1000}.{driver.version % 1000 // 10}, {driver.count} GPU(s)"
    if driver.version < 12000:
        return Check("Driver", LIMITED, f"{detail}. gpuleak is made for CUDA 12 drivers or newer.")
    return Check("Driver", OK, detail)


def _check_nvml() -> Check:
    try:
        inventory = Devices().inventory
    except SourceUnavailable as error:
        advice = (
            "Calls can be traced without it, but growth cannot be measured. It comes with the "
            "NVIDIA driver; a container needs the `utility` driver capability."
        )
        return Check("NVML", LIMITED, f"{error}. {advice}")
    names = ", ".join(dict.fromkeys(gpu.name for gpu in inventory.gpus))
    unified = "; memory is unified, so only processes are measured" * any(
        gpu.is_unified for gpu in inventory.gpus
    )
    return Check("NVML", OK, f"driver {inventory.driver_version}, {names}{unified}")


def _try_tracing(simulate: bool) -> Iterator[Check]:
    if importlib.util.find_spec("cuda") is None:
        yield Check("Tracing", LIMITED, "not tried. Run `pip install cuda-bindings` to try it.")
        return
    where = "on the simulated GPU" if simulate else "on the GPU"
    outcome = run_job(command_for("leak_demo", str(_TRIAL_ROUNDS)), None, simulate=simulate)
    diagnosis = diagnose(outcome.trace) if outcome.trace else None
    if outcome.exit_status or diagnosis is None:
        advice = "Run `gpuleak demo` to see its error."
        yield Check("Tracing", BROKEN, f"a small CUDA program failed {where}. {advice}")
        return
    is_found = _found_trial_leak(diagnosis)
    detail = f"{'found' if is_found else 'missed'} a deliberate leak between two processes {where}"
    yield Check("Tracing", OK if is_found else BROKEN, detail)
    for limit in (*diagnosis.gaps, *diagnosis.notes):
        yield Check("Tracing", LIMITED, limit)


def _found_trial_leak(diagnosis: Diagnosis) -> bool:
    found = {(finding.kind, finding.count) for finding in diagnosis.findings}
    return ("stranded-ipc-mapping", _TRIAL_ROUNDS) in found
