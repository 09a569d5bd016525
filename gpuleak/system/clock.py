"""The host's monotonic clock, as the hook reads it. A container may have one of its own."""

import time

from gpuleak.system.procfs import read_text


def _read_offset_ns() -> int:
    match read_text("/proc/self/timens_offsets").split():
        case ["monotonic", seconds, nanoseconds, *_]:
            return int(seconds) * 10**9 + int(nanoseconds)
    return 0


_OFFSET_NS = _read_offset_ns()


def now_ns() -> int:
    return time.monotonic_ns() - _OFFSET_NS
