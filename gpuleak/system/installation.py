"""Where the compiled parts are installed, and how gpuleak's own processes start."""

import sys
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.system.vendors import NVIDIA, Vendor

HOOK_NAME = "libgpuleak_hook.so"
RESTART_NAME = "libgpuleak_restart.so"
MACHINE_VARIABLE = "GPULEAK_SIMULATED_MACHINE"
"""The variable that names the folder in which the stand-in keeps what its processes share."""


def hook_path() -> Path:
    # Run from a checkout, the Python files and the compiled ones are in different places.
    for root in (Path(__file__).parents[2], *map(Path, sys.path)):
        path = root / "gpuleak/native/lib" / HOOK_NAME
        if path.is_file():
            return path.resolve()
    raise GpuleakError(f"{HOOK_NAME} is not built. Run `pip install .` in gpuleak's folder.")


def standin_folder(vendor: Vendor = NVIDIA) -> Path:
    folder = hook_path().parent / "standin"
    return folder if vendor is NVIDIA else folder / vendor.name


def python_running(module: str, is_urgent: bool = False) -> list[str]:
    """The command that runs a module's `main` in a new Python.

    The job's folder may hold anything, so is not searched. An urgent one skips the start-up hooks
    of installed packages, which can be slow.
    """
    search_path = [entry for entry in sys.path if entry]
    flags = ["-I"] * sys.flags.isolated
    if is_urgent:
        # One of those hooks is what finds an editable gpuleak.
        search_path.append(str(Path(__file__).parents[2]))
        flags.append("-S")
    start = f"import sys; sys.path[:] = {search_path!r}; import {module} as m; m.main()"
    return [sys.executable, *flags, "-c", start]
