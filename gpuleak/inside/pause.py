"""Keeps the program's Python still, and notices when it has run all the same."""

import contextlib
import gc
import operator
import sys
from collections.abc import Callable, Iterator
from itertools import compress, repeat
from typing import Any

from gpuleak.inside.hook import Hook

_LONGEST_S = 10
_SETTLING_NS = 2_000_000


class PauseEndedError(Exception):
    """Another thread has had the GIL, and may now be destroying what the walk would read."""


class Pause:
    """The time for which no other thread has taken the GIL."""

    def __init__(self, switch_count: memoryview) -> None:
        counts = map(operator.getitem, repeat(switch_count), repeat(0))
        self._lasts = map(operator.eq, counts, repeat(switch_count[0]))

    def read(self, native: Callable[[Any], Any], item: object) -> Any:
        """Calls a function that is written in C, or raises PauseEndedError."""
        # No bytecode runs between the check and the call, so the GIL cannot be lost there.
        for result in map(native, compress((item,), self._lasts)):
            return result
        raise PauseEndedError


@contextlib.contextmanager
def pausing(hook: Hook) -> Iterator[Pause]:
    """Keeps the GIL. A program that ran on would allocate while the walk keeps its old tensors."""
    interval_s, was_collecting = sys.getswitchinterval(), gc.isenabled()
    sys.setswitchinterval(_LONGEST_S)
    try:
        # A thread that was already waiting asks for the GIL once more, and a native call ends.
        # On a busy machine it may ask later than this.
        hook.hold(int(min(interval_s, 0.1) * 1e9) + _SETTLING_NS)
        hook.hold(_SETTLING_NS)
        was_collecting = gc.isenabled()
        gc.disable()
        if (switch_count := hook.switch_count(_LONGEST_S * 10**6)) is None:
            raise LookupError("this Python's GIL was not found")
        yield Pause(switch_count.cast("Q"))
    finally:
        if was_collecting:
            gc.enable()
        # Python keeps whole microseconds, and rounds down.
        sys.setswitchinterval(interval_s + 1e-7)
