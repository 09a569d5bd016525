"""The table of calls against the newest CUDA headers, in the folder GPULEAK_TEST_CUDA_HEADERS."""

import os
import re
from pathlib import Path

import pytest
from support.recorded import TESTS
from support.synthetic import ROWS, TABLE

FOLDER = os.environ.get("GPULEAK_TEST_CUDA_HEADERS")
pytestmark = pytest.mark.skipif(not FOLDER, reason="needs GPULEAK_TEST_CUDA_HEADERS")

# A call that none of these describe must be traced, or documented as not traced.
HOLDS_NOTHING = re.compile(
    r"cu(Init|Logs.*|Coredump.*|Occupancy.*|Param.*|TensorMap.*|ThreadExchangeStreamCaptureMode)"
    # Questions, whose answer is no new thing, and settings.
    r"|.*(Get(?!Mapped(Buffer|MipmappedArray)$)|Query|Enumerate|Can|Is[A-Z]|Find|Set[A-Z]).*"
    r"|.*(ElapsedTime|ComputeCapability|TotalMem|CopyAttributes|DebugDotPrint|FromGreenCtx)"
    r"|cuGraphicsResourceGetMapped.*|cuDev(Sm)?Resource.*|.*AsyncNotification|cuGLInit"
    # Work and waiting.
    r"|cu(Launch|Memcpy|Memset|FabricCpy|MemBatch|Flush|Signal|Wait).*"
    r"|.*(Synchronize|Record(Event|WithFlags)?|WaitEvent|Value(32|64)|BatchMemOp|AddCallback)"
    # Graphs and captures, until they are instantiated.
    r"|cuGraph(Create|Add(?!Child)(?!Mem(Alloc|Free))(?!Node).*|RemoveDependencies|ExecUpdate)"
    r"|cuStream.*(Capture|Recapture).*|cuCtx(Push|Pop)Current|cuCheckpoint(?!ProcessRestore).*"
    # They only give back.
    r"|.*(Destroy|Release|Unregister|Unmap|Unbind|Disconnect|Detach|Disable|Return|Reset).*"
    r"|cuMemDiscardBatchAsync"
)
# With 32-bit pointers, so that no 64-bit program can use them.
BEFORE_CUDA_3_2 = {
    *("cuArray3DCreate", "cuArrayCreate", "cuMemAlloc", "cuMemAllocHost", "cuMemAllocPitch"),
    "cuMemFree",
}


def base_of(name):
    return name.partition("_")[0]


@pytest.fixture(scope="module")
def declared():
    """Each version of each call, with how many arguments it takes."""
    calls = {}
    for header in sorted(Path(FOLDER).glob("cuda*.h")):
        text = header.read_text()
        newest = dict(re.findall(r"#define (cu\w+) +(?:__CUDA_API_\w+\()?(cu\w+)", text))
        # The older versions follow, where those names are no longer macros.
        current, _, older = text.partition("#if defined(__CUDA_API_VERSION_INTERNAL)\n    #undef")
        for part, names in ((older, {}), (current, newest)):
            for name, arguments in re.findall(r"CUresult CUDAAPI (cu\w+)\s*\(([^)]*)\)", part):
                calls.setdefault(names.get(name, name), arguments.count(",") + 1)
    return calls


def test_every_call_that_can_hold_memory_is_traced_or_listed(declared):
    page = (TESTS.parent / "docs/calls.md").read_text()
    section = page.partition("## Driver calls that are not traced")[2].partition("\n## ")[0]
    listed = set(re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", section, re.M))))
    names, traced = set(map(base_of, declared)), {base_of(row[0]) for row in ROWS}
    assert len(names) > 500
    assert {each for each in names - traced - listed if not HOLDS_NOTHING.fullmatch(each)} == set()
    assert (listed - names, listed & traced) == (set(), set())


def test_every_version_of_a_recorded_call_has_a_row(declared):
    recorded = {
        name for name, library, _, action in ROWS if library == "cuda" and action != "count"
    }
    bases = set(map(base_of, recorded))
    versions = {each for each in declared if base_of(each) in bases}
    assert versions - recorded == BEFORE_CUDA_3_2


def test_every_call_that_queues_a_wait_or_captures_has_a_guard(declared):
    guarded = set(re.findall(r"^CALL\((\w+),.*\.guard", TABLE, re.M))
    waiting = (
        r"cu(Launch|GraphLaunch|Wait|\w*Wait(Event|Value)|Stream(Begin|End|AddCallback|Batch))"
    )
    # CUDA 4 replaced these, which the question to the driver before a close still covers.
    outdated = {"cuLaunch", "cuLaunchGrid", "cuLaunchGridAsync"}
    assert {each for each in declared if re.match(waiting, each)} - guarded == outdated


def test_rows_pass_on_as_many_arguments_as_the_headers_declare(declared):
    checked = 0
    for name, members in re.findall(r"^CALL\((\w+), +cuda, (.*)", TABLE, re.M):
        if name in declared and "count)" not in members:
            stated = re.search(r"STACK_WORDS\((\d+)", members)
            assert (int(stated[1]) if stated else 6) == max(declared[name], 6), name
            used = map(int, re.findall(r"(?:ARG|OUT)\((\d+)", members))
            assert max(used, default=0) < declared[name], name
            checked += 1
    assert checked > 80
