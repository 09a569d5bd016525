"""A trace lists each module, frame and stack once, and refers to it by its index."""

from typing import TypeVar

_Item = TypeVar("_Item")


def intern(table: dict[_Item, int], item: _Item) -> int:
    """The item's index, after adding it if it is new."""
    return table.setdefault(item, len(table))
