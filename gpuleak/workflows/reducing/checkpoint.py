"""The reducer's whole state as bytes. Only the gpuleak that wrote one reads it."""

import collections
import dataclasses
import enum
import io
import pickle
import sys
import zlib
from typing import Any

import msgspec

from gpuleak.journal.node import NodeJournals
from gpuleak.ledger.ledger import Ledger

_CHECKSUM_BYTES = 4
_STAGES = ("gpuleak.system.", "gpuleak.sampler.", "gpuleak.journal.", "gpuleak.ledger.")


class _RecordsOnly(pickle.Unpickler):
    """Builds gpuleak's plain records, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        found = getattr(sys.modules.get(module), name, None)
        if found in (collections.OrderedDict, collections.deque) or (
            isinstance(found, type)
            and found.__module__.startswith(_STAGES)
            and (
                dataclasses.is_dataclass(found)
                or issubclass(found, (tuple, msgspec.Struct, enum.Enum))
            )
        ):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is not a record")


def encode(journals: NodeJournals, ledger: Ledger) -> bytes:
    content = io.BytesIO()
    pickle.dump((journals, ledger), content, protocol=5)
    content.write(_checksum(content.getbuffer()))
    return content.getvalue()


def _checksum(content: memoryview) -> bytes:
    """The compiled store follows the indexes in its tables without checking them."""
    with content:
        return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def decode(content: bytes) -> tuple[NodeJournals, Ledger]:
    """Raises ValueError for anything but a checkpoint."""
    if _checksum(memoryview(content)[:-_CHECKSUM_BYTES]) != content[-_CHECKSUM_BYTES:]:
        raise ValueError("wrong checksum")
    try:
        journals, ledger = _RecordsOnly(io.BytesIO(content)).load()
    except Exception as error:
        raise ValueError(error) from None
    if not isinstance(journals, NodeJournals) or not isinstance(ledger, Ledger):
        raise ValueError("not a checkpoint")
    return journals, ledger
