"""What the hook offers. hook/pools/services.c has the functions."""

from collections.abc import Iterable
from types import FrameType
from typing import Protocol


class Hook(Protocol):
    def samples(self) -> bytes:
        """The blocks to look for, as three 64-bit numbers each: site, address and size."""

    def keeper(self, site: int, fields: tuple[bytes, ...], /) -> None:
        """Journals what a site's blocks hold, and then the steps that lead to them."""

    def variable(self, frame: FrameType, index: int, name: str, /) -> object:
        """A frame's variable, or None. `f_locals` would leave a copy that keeps them all alive."""

    def word_at(self, address: int, /) -> int:
        """The 64 bits there, or 0 if they cannot be read."""

    def hold(self, duration_ns: int, /) -> None:
        """Sleeps with the GIL."""

    def switch_count(self, interval_us: int, /) -> memoryview | None:
        """Python's own count of how often the GIL changed hands, given its present interval."""

    def stack(self, *fields: bytes) -> int:
        """Numbers a stack, given each frame's function, file and line."""

    def block(self, pool: str, device: int, identity: int, size: int, stack: int, /) -> None:
        """Counts the block of the object with that id, or with a size of 0 its release."""

    def release_earlier(self, pool: str, device: int, size: int, /) -> None:
        """Counts the release of a block from before an attach."""

    def is_attached(self) -> bool: ...

    def open_pool(self, pool: str, device: int, /) -> int:
        """A number for the journal in which that pool's blocks are being recorded, or 0."""

    def log(self, text: str, /) -> None: ...


def as_fields(texts: Iterable[object]) -> tuple[bytes, ...]:
    return tuple(str(each).replace("\0", "").encode(errors="backslashreplace") for each in texts)
