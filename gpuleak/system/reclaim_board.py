"""The file that turns reclaiming on for a node, and says whose mappings may be closed.

The hook lays out the rest of it, in native/hook/reclaim/board.c.
"""

import fnmatch
import os
from collections.abc import Sequence
from pathlib import Path

from gpuleak.errors import GpuleakError

TRANSPORTS = (
    # Open MPI's smcuda, as plug-ins and built in
    "libmca_common_cuda.so*",
    "mca_rcache_rgpusm.so",
    "mca_accelerator_cuda.so",
    "libopen-pal.so*",
    "libuct_cuda.so*",
    "libuct_rocm.so*",
    # MPICH and Cray MPICH
    "libmpi.so.12*",
    "libmpich*.so*",
    "libmpi_gtl_cuda.so*",
    "libmpi_gtl_hsa.so*",
    "libfabric.so*",
    "libpsm2.so*",
    "libpsm3-fi.so*",
)
"""The modules that cache mappings, and use one only for a transfer that its owner asks for."""

MOST_RESERVED_COUNT, MOST_RESERVED_BYTES = 1024, 256 << 30
"""How much of what it closed a process keeps reserved, as in native/hook/reclaim/debts.c."""

BOARD_NAME = "reclaim"
_BOARD_BYTES = 2 << 20
_MOST_PATTERN_BYTES = 2048


def require_patterns(patterns: Sequence[str]) -> None:
    for pattern in patterns:
        if not pattern or "/" in pattern:
            raise GpuleakError(
                f"--reclaim-from `{pattern}` can match no file name. Write a program's or a "
                "library's name without its folder, such as 'libserver.so*'."
            )
    if len(_encode(patterns)) > _MOST_PATTERN_BYTES:
        raise GpuleakError(
            f"The --reclaim-from patterns are over {_MOST_PATTERN_BYTES:,} bytes long. Use `*`."
        )


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, each) for each in patterns)


def create_board(folder: Path, own_patterns: Sequence[str]) -> None:
    # Every byte is written: a hole on a full disk would raise SIGBUS in the job.
    content = _encode([*TRANSPORTS, *own_patterns]).ljust(_BOARD_BYTES, b"\0")
    (folder / BOARD_NAME).write_bytes(content)


def _encode(patterns: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(each) + b"\0" for each in patterns)
