"""Splits lines of definitions, as hook/core/definitions.c writes them."""

import os
from collections.abc import Iterator
from urllib.parse import unquote_to_bytes


def fields_of(lines: bytes) -> Iterator[list[str]]:
    """Each whole line's fields."""
    for line in lines.split(b"\n")[:-1]:
        if b"%" in line:
            yield [os.fsdecode(unquote_to_bytes(part)) for part in line.split(b"\t")]
        else:
            yield os.fsdecode(line).split("\t")
