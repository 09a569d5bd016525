"""The loops of native/diagnosis/, as Python calls them."""

import ctypes
import functools
from collections.abc import Sequence
from ctypes import c_bool, c_int64, c_void_p

import numpy as np
from numpy.typing import NDArray

from gpuleak.system.installation import hook_path


@functools.cache
def _library() -> ctypes.PyDLL:
    library = ctypes.PyDLL(str(hook_path().with_name("libgpuleak_diagnosis.so")))
    library.add_up.argtypes = c_void_p, c_int64, c_int64, c_void_p
    library.add_up.restype = c_bool
    library.fill_cells.argtypes = c_void_p, c_void_p, c_int64, c_int64, c_int64, c_void_p
    library.fill_cells.restype = c_int64
    return library


def add_up(holdings: Sequence[bytes], length: int) -> NDArray[np.int64]:
    """The rows of a series, from packed holdings."""
    series = np.zeros((6, length), np.int64)
    if not _library().add_up(b"".join(holdings), len(holdings), length, series.ctypes.data):
        raise IndexError("a level lies outside its node's timeline")
    return series


def fill_cells(
    positions: NDArray[np.float64],
    series: Sequence[NDArray[np.int64]],
    many_arrivals: int,
    cell_count: int,
) -> tuple[NDArray[np.float64], int]:
    """The rows of a profile, and the cell of its last moment.

    It takes as much of the series as has positions, which count cells.
    """
    length, profile = len(positions), np.zeros((4, cell_count))
    table = np.array(series, np.int64)[:, :length].reshape(6, length)
    figures = np.asarray(positions, np.float64).tobytes(), table.tobytes()
    last = _library().fill_cells(*figures, length, many_arrivals, cell_count, profile.ctypes.data)
    return profile, last
