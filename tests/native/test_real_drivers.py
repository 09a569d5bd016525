"""Look-ups and stubs of NVIDIA's own libcuda, which loads without a GPU.

GPULEAK_TEST_DRIVERS lists folders that hold one each, with colons between.
"""

import os
import sys
from pathlib import Path

import pytest
from support.commands import gpuleak, wait_for
from support.programs import SOURCES
from support.ring import build_mock_runtime
from support.running import running
from support.synthetic import ROWS

from gpuleak.attach.injection import Injection
from gpuleak.attach.targets import read_target
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.trace.reader import read_trace
from gpuleak.workflows.reducing.reducer import Reducer

pytestmark = pytest.mark.slow

FOLDERS = [each for each in os.environ.get("GPULEAK_TEST_DRIVERS", "").split(":") if each]
PROGRAM = [sys.executable, SOURCES / "python/real_driver.py"]


@pytest.fixture(params=FOLDERS, ids=lambda each: Path(each, "libcuda.so.1").resolve().name[11:])
def environment(request):
    return {**os.environ, "LD_LIBRARY_PATH": request.param}


def gaps_in(node):
    return [each.message for each in node.gaps if each.code != "no-nvml"]


def test_every_version_of_every_recorded_or_guarded_call_is_known(environment):
    names = {e[0].partition("_")[0] for e in ROWS if e[1] == "cuda" and e[3] != "count"}
    environment["GPULEAK_LOG"] = "log"
    done = gpuleak("run", "--reclaim", *PROGRAM, "sweep", *names, env=environment)
    count, *missed = done.stdout.split()
    assert (done.returncode, missed) == (0, [])
    assert int(count) > 70
    assert "loaded into" in Path("log").read_text()
    assert "is not known" not in Path("log").read_text()


def test_bindings_that_look_up_everything_leave_no_gap(environment):
    script = "from cuda.bindings import driver; driver.cuDriverGetVersion(); driver.cuMemFree(0)"
    assert gpuleak("run", sys.executable, "-c", script, env=environment).returncode == 0
    (node,) = read_trace(Path("trace.json")).nodes
    assert [each.name for each in node.processes[0].calls] == ["cuMemFree_v2"]
    assert gaps_in(node) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("patcher", [None, "UCX"])
def test_every_stub_is_understood_and_a_cached_pointer_is_seen(environment, patcher):
    arguments = []
    if patcher:
        arguments = [f"{os.environ.get('GPULEAK_TEST_OPENMPI5') or pytest.skip('no UCX')}/lib"]
        build_mock_runtime(".")
        environment["LD_LIBRARY_PATH"] += ":."
    folder = JournalFolder.create(["test"], False, None, attached=True, reclaim_from=[])
    reducer = Reducer.start(folder, folder.read_run())
    Path("log").touch()
    (folder.processes / "log").symlink_to(Path("log").absolute())

    def node_with_calls():
        reducer.reduce(None)
        (node,) = reducer.trace_so_far().nodes
        return node if any(e.name == "cuMemFree_v2" for e in node.processes[0].calls) else None

    with running([*PROGRAM, "wait", *arguments], environment) as job:
        Injection(read_target(job.pid), folder).start()
        node = wait_for(node_with_calls)
    assert (gaps_in(node), node.processes[0].launch_count) == ([], 0)
    assert ["recording as" in each for each in Path("log").read_text().splitlines()] == [True]
