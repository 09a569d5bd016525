"""What a later definition does to an earlier one."""

from pathlib import Path

import pytest

from gpuleak.journal.definitions import Definitions

FOUND, NOT_FOUND, TAKEN_BACK = "\tfloat32[4]\tglobal kept", "\t", ""


@pytest.mark.parametrize(
    ("walks", "keeper"),
    [
        ([FOUND, NOT_FOUND], ("float32[4]", "global kept")),
        ([NOT_FOUND, FOUND], ("float32[4]", "global kept")),
        ([FOUND, TAKEN_BACK, NOT_FOUND], ("",)),
    ],
)
def test_walk_that_finds_nothing_leaves_an_earlier_path(walks, keeper):
    Path("definitions").write_text("".join(f"keeper\t7{each}\n" for each in walks))
    definitions = Definitions()
    definitions.read_more(Path())
    assert definitions.keepers == {7: keeper}
