"""The reducer's whole state as bytes. Only the gpuleak that wrote one reads it."""

import collections
import dataclasses
import enum
import io
import pickle
import sys
from typing import Any

import msgspec

from gpuleak.journal.node import NodeJournals
from gpuleak.ledger.ledger import Ledger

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
    return pickle.dumps((journals, ledger), protocol=5)


def decode(content: bytes) -> tuple[NodeJournals, Ledger]:
    """Raises ValueError for anything but a checkpoint."""
    try:
        journals, ledger = _RecordsOnly(io.BytesIO(content)).load()
    except Exception as error:
        raise ValueError(error) from None
    if not isinstance(journals, NodeJournals) or not isinstance(ledger, Ledger):
        raise ValueError("not a checkpoint")
    return journals, ledger
