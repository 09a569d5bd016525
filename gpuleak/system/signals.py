"""Holds signals back while a process is started, which then has them blocked."""

import contextlib
import signal
from collections.abc import Iterable, Iterator


@contextlib.contextmanager
def blocking(numbers: Iterable[int]) -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
