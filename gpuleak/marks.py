"""Marks that a traced Python program sets."""

import functools
import os
from collections.abc import Callable


@functools.cache
def _recorder() -> Callable[[bytes], object] | None:
    if "GPULEAK_JOURNALS" not in os.environ:
        return None
    import ctypes

    return getattr(ctypes.CDLL(None), "gpuleak_record_mark", None)


class mark:
    """Marks the start of an iteration. As a context manager it also marks `name end` on leaving.

    Without gpuleak around the program it does nothing.
    """

    __slots__ = ("_name",)

    def __init__(self, name: str = "step") -> None:
        self._name = name
        if record := _recorder():
            record(str(name).encode(errors="backslashreplace"))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        if _recorder():
            mark(f"{self._name} end")
