"""Python frames, in this interpreter and in each that GPULEAK_TEST_PYTHONS lists."""

import os
import subprocess
import sys

import pytest
from support.programs import SOURCES, line_of
from support.synthetic import HOOK

from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.trace.reader import read_trace

PYTHONS = [sys.executable, *filter(None, os.environ.get("GPULEAK_TEST_PYTHONS", "").split(":"))]


def at(function, marker):
    return function, line_of("python/stacks", marker)


@pytest.mark.parametrize("python", PYTHONS)
def test_stacks_have_python_lines_among_the_native_frames(trace, python):
    recorded = read_trace(trace(python, SOURCES / "python/stacks.py").path)
    holdings = [each for each in recorded.nodes[0].holdings if each.kind == "device-memory"]
    stacks = [Stacks(recorded)[each.holder.stack] for each in holdings]
    lines = [[(f.function, f.line) for f in stack.frames if f.is_python] for stack in stacks]
    innermost = at("allocate", "allocate")

    assert {(stack.site.function, stack.site.line) for stack in stacks} == {innermost}
    assert lines[0] == [innermost, at("générateur", "generator"), at("<module>", "list")]
    assert lines[1][:2] == [innermost, at("__del__", "finaliser")]
    assert lines[2] == [innermost, at("through_c", "callback"), at("<module>", "map")]
    assert (
        sum(each.peak_count for each, line in zip(holdings, lines, strict=True) if line == lines[2])
        == 100
    )
    files = [[frame.file for frame in stack.frames if frame.is_python][1] for stack in stacks[-3:]]
    assert [os.path.basename(file) for file in files] == ["first.py", "second.py", "threading.py"]

    order = [
        "python" if f.is_python else os.path.basename(f.module or "") for f in stacks[0].frames
    ]
    assert any("ffi" in name or "_ctypes" in name for name in order[: order.index("python")])
    assert "libc.so.6" in order[order.index("python") :]


@pytest.mark.parametrize("python", PYTHONS)
def test_offsets_are_those_of_the_headers(programs, python):
    script = "import sysconfig; print(sysconfig.get_path('include'))"
    headers = subprocess.check_output([python, "-c", script], text=True).strip()
    if not os.path.exists(f"{headers}/Python.h"):
        pytest.skip("this Python has no headers")
    comparer = programs.build("python_offsets", "-isystem", headers, f"-I{HOOK}", link_driver=False)
    assert subprocess.check_output([comparer], text=True) == "compared\n"
