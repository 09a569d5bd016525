"""Find out why GPU memory keeps growing although your code frees everything."""

import os
from typing import TYPE_CHECKING

from gpuleak.errors import GpuleakError
from gpuleak.marks import mark

if TYPE_CHECKING:
    from gpuleak.diagnosis.model import Diagnosis

__version__ = "0.4.0"
__all__ = ["GpuleakError", "get_include", "load", "mark"]


def load(path: "str | os.PathLike[str]") -> "Diagnosis":
    """Reads a trace and diagnoses it. Raises GpuleakError if it cannot be read."""
    from pathlib import Path

    from gpuleak.diagnosis.diagnose import diagnose
    from gpuleak.trace.reader import read_trace

    return diagnose(read_trace(Path(path)))


def get_include() -> str:
    """The folder with gpuleak.h and gpuleak.f90."""
    return os.path.join(os.path.dirname(__file__), "include")
