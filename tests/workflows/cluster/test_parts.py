"""The folder of parts."""

import subprocess
import sys
from pathlib import Path

import pytest

from gpuleak.workflows.cluster.parts import Parts

KILLED_WHILE_WRITING = """
import os, pathlib, sys
from gpuleak.system.files import draft_of
with draft_of(pathlib.Path(sys.argv[1]), b"half"):
    os._exit(0)
"""


@pytest.mark.parametrize(
    ("name", "stays"), [("b.running.json.gz", False), ("b.json.gz", False), ("c.json.gz", True)]
)
def test_draft_of_a_killed_node_goes_with_its_part_and_no_other(name, stays):
    parts = Parts(Path("trace.json.job.parts"))
    parts.create()
    (parts.folder / "b.running.json.gz").touch()
    subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, parts.folder / name], check=True)
    parts.remove(parts.files())
    assert parts.folder.exists() == stays
