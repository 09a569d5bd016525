"""Signs of life from a long step."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from gpuleak.system.log import ignoring
from gpuleak.system.units import format_duration

_FIRST_S, _LONGEST_SILENCE_S = 2.0, 60.0


@contextlib.contextmanager
def progress(doing: str, say: Callable[[str], None]) -> Iterator[None]:
    """Says that a step is still going: never for a quick one, ever less often for a slow one."""
    began, done = time.monotonic(), threading.Event()

    def tick() -> None:
        silence_s = _FIRST_S
        while not done.wait(silence_s):
            say(f"{doing} ({format_duration(time.monotonic() - began)})")
            silence_s = min(2 * silence_s, _LONGEST_SILENCE_S)

    ticker = threading.Thread(target=tick, daemon=True)
    with ignoring(RuntimeError):
        ticker.start()
    try:
        yield
    finally:
        done.set()
        if ticker.is_alive():
            ticker.join()
