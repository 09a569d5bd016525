"""Where the compiled parts are installed."""

import sys
from pathlib import Path

from gpuleak.errors import GpuleakError

HOOK_NAME = "libgpuleak_hook.so"
MACHINE_VARIABLE = "GPULEAK_SIMULATED_MACHINE"
"""Names the folder in which the stand-in keeps what its processes share."""


def hook_path() -> Path:
    # Run from a checkout, the Python files and the compiled ones are in different places.
    for root in (Path(__file__).parents[2], *map(Path, sys.path)):
        path = root / "gpuleak/capture/lib" / HOOK_NAME
        if path.is_file():
            return path.resolve()
    raise GpuleakError(f"{HOOK_NAME} is not built. Run `pip install .` in gpuleak's folder.")


def standin_folder() -> Path:
    return hook_path().parent / "standin"
