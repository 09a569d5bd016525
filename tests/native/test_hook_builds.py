"""The hook's hazards under the sanitizers, on aarch64, and beside another allocator."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support.programs import INCLUDE, Programs
from support.running import hook_threads, running

from gpuleak.attach import injection, targets
from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.system.installation import hook_path, standin_folder
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.workflows.reducing.reducer import Reducer

pytestmark = pytest.mark.slow

ARM_LIBRARIES = "/usr/aarch64-linux-gnu"
# Under qemu a spawned program is this machine's own, and cannot load that hook.
HARMLESS = re.compile("cannot be preloaded|ASan doesn't fully support makecontext")
JEMALLOC = next(map(str, Path("/usr/lib").glob("*/libjemalloc.so.2")), None)


class Build:
    def __init__(self, name, folder):
        self.name, self.flags = name, ()
        self.preloads, self.driver = [hook_path()], standin_folder()
        self.programs = Programs(folder)
        if name == "jemalloc":
            self.preloads.append(JEMALLOC or pytest.skip("no jemalloc"))
        elif name == "aarch64":
            if not (shutil.which("aarch64-linux-gnu-g++") and shutil.which("qemu-aarch64")):
                pytest.skip("no cross compiler and qemu")
            options = ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64"]
            self._make(folder, "", "all", *options, "-DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc")
            self.driver = folder / "build"
            self.programs = Programs(folder, "aarch64-linux-gnu-", self.driver)
        else:
            self.flags = (f"-fsanitize={name}", "-fno-sanitize-recover=all")
            self._make(folder, " ".join(self.flags), "gpuleak_hook")
            if name == "thread":
                self.preloads.insert(0, "libtsan.so.2")

    def _make(self, folder, flags, target, *options):
        build, cmake = folder / "build", shutil.which("cmake") or pytest.skip("no CMake")
        configure = ["-S", INCLUDE.parent, "-B", build, f"-DCMAKE_C_FLAGS=-g -O1 -Werror {flags}"]
        for step in ([*configure, *options], ["--build", build, "-j2", "--target", target]):
            done = subprocess.run([cmake, *step], capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        self.preloads = [build / hook_path().name]

    def variables(self, folder):
        return {
            "LD_LIBRARY_PATH": str(self.driver),
            "GPULEAK_SIMULATED_MACHINE": str(folder.simulated_machine),
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
            # One of the programs calls the driver from a signal handler on purpose.
            "TSAN_OPTIONS": "halt_on_error=1:die_after_fork=0:report_signal_unsafe=0",
        }

    def start(self, variables):
        settings = [f"{name}={value}" for name, value in variables.items()]
        if self.name == "aarch64":
            return ["qemu-aarch64", "-L", ARM_LIBRARIES, *(w for e in settings for w in ("-E", e))]
        # ThreadSanitizer needs its usual addresses.
        return ["setarch", "-R", "env", *settings]

    def trace(self, name, *arguments, link_driver=True):
        program = self.programs.build(f"hazards/{name}", *self.flags, link_driver=link_driver)
        return self._trace(program, arguments, None)

    def reclaim(self, scene):
        """Returns the MiB that were reclaimed."""
        program = self.programs.build("reclaim/scenes", *self.flags, self.programs.transport())
        holdings = self._trace(program, [scene], []).nodes[0].holdings
        return sum(each.reclaimed_bytes for each in holdings) >> 20

    def _trace(self, program, arguments, reclaim_from):
        folder = JournalFolder.create([program.name], True, None, reclaim_from=reclaim_from)
        variables = self.variables(folder) | {"GPULEAK_JOURNALS": folder.processes}
        variables["LD_PRELOAD"] = ":".join(map(str, self.preloads))
        done = subprocess.run(
            [*self.start(variables), program, *map(str, arguments)], capture_output=True, timeout=60
        )
        said = [each for each in done.stderr.decode().splitlines() if not HARMLESS.search(each)]
        assert (done.returncode, said) == (0, []), done.stderr.decode()
        trace = Reducer.start(folder, folder.read_run()).finish(folder.read_run())
        assert [each.code for each in trace.nodes[0].gaps] == ["no-nvml"]
        return trace


def pairs_in(trace):
    counts = Counter()
    for process in trace.nodes[0].processes:
        counts.update({call.name: call.succeeded for call in process.calls})
    assert counts["cuMemAlloc_v2"] == counts["cuMemFree_v2"]
    return counts["cuMemAlloc_v2"]


def functions_by_holding(trace):
    stacks = Stacks(trace)
    holdings = (each for each in trace.nodes[0].holdings if each.kind == "device-memory")
    return [(e, [frame.function for frame in stacks[e.holder.stack].frames]) for e in holdings]


@pytest.mark.parametrize("name", ["address,undefined", "thread", "aarch64", "jemalloc"])
def test_hazards_lose_no_call(name, tmp_path):
    """One test for each build, so that each is made once however the tests are shared out."""
    build = Build(name, tmp_path)
    for route in ("handle", "default-scope", "getter", "old-getter"):
        assert pairs_in(build.trace("routes", route, link_driver=False)) == 5
    plugin = build.programs.library("hazards/balanced", *build.flags)
    assert pairs_in(build.trace("load_plugins", plugin, plugin, link_driver=False)) == 10
    assert pairs_in(build.trace("absent_driver", link_driver=False)) == 0
    assert pairs_in(build.trace("closes_descriptors")) == 5000
    assert pairs_in(build.trace("exceptions")) == 200
    assert pairs_in(build.trace("threads", 500)) == 8 * 500 + 1
    # qemu itself can hang in a child that was forked beside other threads.
    if name != "aarch64":
        assert pairs_in(build.trace("forgets_everything")) == 30
    assert build.trace("does_work").nodes[0].processes[0].launch_count == 10
    assert len(build.trace("every_call").nodes[0].holdings) == 7
    (_, first), *_ = functions_by_holding(build.trace("odd_frames"))
    assert first[:5] == ["innermost", "realigned", "variable_size", "large", "main"]
    assert [
        (functions[:3], holding.peak_bytes >> 20, holding.levels[-1].entered)
        for holding, functions in functions_by_holding(build.trace("same_depth"))
    ] == [(["take", "between", "large"], 8, 10), (["take", "between", "small"], 2, 20)]
    for scene in ("launching", "capturing") if name == "thread" else ("launching",):
        assert build.reclaim(scene) == 640
    if name == "jemalloc" and os.geteuid() == 0:
        assert_attaches_beside_jemalloc(build)


def assert_attaches_beside_jemalloc(build):
    folder = JournalFolder.create(["busy"], True, None, attached=True)
    start = build.start(build.variables(folder) | {"LD_PRELOAD": JEMALLOC})
    with running([*start, build.programs.build("hazards/busy")], os.environ) as job:
        injection.Injection(targets.read_target(job.pid), folder).start()
        assert hook_threads(job.pid) == 1


def test_attaching_on_aarch64_is_refused_with_the_way_round(monkeypatch):
    monkeypatch.setattr(injection.platform, "machine", lambda: "aarch64")
    hook = injection.Injection(targets.read_target(os.getpid()), None)
    with pytest.raises(injection.NotInjected, match=r"on aarch64\. Start the job under"):
        hook.start()
