"""Keeps a C library from choosing gpuleak's exit status.

numpy's OpenBLAS calls exit(1) when it gets no memory, and 1 means a leak.
"""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator

from gpuleak.cli.common import say


@contextlib.contextmanager
def guarding_exit_status(find_status: Callable[[], int]) -> Iterator[None]:
    """If a library calls exit() inside the block, gpuleak exits with `find_status()` instead."""
    is_over = False

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)  # type: ignore[untyped-decorator]
    def on_exit(_: object) -> None:
        if not is_over:
            say("a library ended gpuleak, most likely for lack of memory. Raise its limit.")
            os._exit(find_status())

    libc = ctypes.CDLL(None)
    libc["__cxa_atexit"](on_exit, None, on_exit)
    try:
        yield
    finally:
        # The only way to take a handler back is to have it run.
        is_over = True
        libc["__cxa_finalize"](on_exit)
