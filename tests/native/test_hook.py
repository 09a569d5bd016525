"""The hook sees every route to the driver, and changes nothing for the program."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from support.commands import MIB, report_of
from support.running import standin_environment
from support.synthetic import TABLE

from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.system.installation import hook_path, standin_folder
from gpuleak.trace.reader import read_trace


def calls_in(path):
    counts = Counter()
    for process in read_trace(path).nodes[0].processes:
        counts.update({call.name: call.succeeded for call in process.calls})
    return counts


def assert_pairs(traced, count):
    calls = calls_in(traced.path)
    assert (calls["cuMemAlloc_v2"], calls["cuMemFree_v2"]) == (count, count)


def allocation_stacks(path):
    trace = read_trace(path)
    stacks = Stacks(trace)
    holdings = (each for each in trace.nodes[0].holdings if each.kind == "device-memory")
    return [stacks[each.holder.stack].frames for each in holdings]


@pytest.mark.any_driver
@pytest.mark.parametrize("route", ["handle", "default-scope", "getter", "old-getter"])
def test_calls_are_seen_whichever_way_they_were_looked_up(programs, trace, route):
    assert_pairs(trace(programs.build("hazards/routes", link_driver=False), route), 5)


@pytest.mark.parametrize("route", ["getter", "handle"])
def test_unknown_version_is_a_gap_only_when_called_and_gets_its_arguments(programs, trace, route):
    """The driver is one library in front of another, too."""
    inner = f'-DINNER="{standin_folder()}/libcuda.so.1"'
    front = programs.library("mocks/newer", inner, output="libcuda.so.1", link_driver=False)
    program = programs.build("hazards/newer_version", link_driver=False)
    command = ["env", f"LD_LIBRARY_PATH={front.parent}", program, route]
    looked_up = trace(*command)
    assert_pairs(looked_up, 5)
    assert looked_up.report["gaps"] == ()
    (gap,) = trace(*command, "call").report["gaps"]
    assert "called a version of cuMemAlloc" in gap


def test_calls_after_an_exception_from_inside_a_traced_call_are_recorded_once(programs, trace):
    thrower = programs.library("hazards/throws_inside", "-DAS_INTERPOSER", link_driver=False)
    environment = {**os.environ, "LD_PRELOAD": str(thrower)}
    assert_pairs(trace(programs.build("hazards/throws_inside"), env=environment), 3)


def test_driver_loaded_only_in_a_local_scope_is_found(programs, trace):
    loader = programs.build("hazards/load_plugins", link_driver=False)
    assert_pairs(trace(loader, programs.library("hazards/balanced")), 5)


def test_reloaded_addresses_get_the_new_modules_names(programs, trace):
    loader = programs.build("hazards/load_plugins", link_driver=False)
    plugins = [programs.library("hazards/balanced", output=f"lib{name}.so") for name in "ab"]
    traced = trace(loader, *plugins, *plugins)
    assert_pairs(traced, 20)
    assert {stack[0].module for stack in allocation_stacks(traced.path)} == set(map(str, plugins))


def test_rtld_next_default_scope_and_runpath_keep_their_meaning(programs, trace):
    dependency = programs.library("hazards/balanced")
    flags = (
        "-Wl,--no-as-needed,--enable-new-dtags,-Bsymbolic",
        f"-L{dependency.parent}",
        "-lbalanced",
    )
    plugin = programs.library("hazards/caller_scope", *flags, f"-Wl,-rpath,{dependency.parent}")
    assert_pairs(trace(programs.build("hazards/load_plugins", link_driver=False), plugin), 5)


@pytest.mark.parametrize("flags", [(), ("-DBY_HANDLE",)])
def test_users_own_preload_still_runs_and_each_call_is_recorded_once(programs, trace, flags):
    interposer = programs.library("hazards/interposer", *flags, link_driver=False)
    environment = {**os.environ, "LD_PRELOAD": str(interposer)}
    traced = trace(programs.build("hazards/balanced"), env=environment)
    assert traced.done.stdout == "interposed\n" * 5
    assert_pairs(traced, 5)


def test_call_that_would_bypass_another_interposer_still_does(programs, trace):
    interposer = programs.library("hazards/interposer", link_driver=False)
    environment = {**os.environ, "LD_PRELOAD": str(interposer)}
    traced = trace(programs.build("hazards/routes", link_driver=False), "handle", env=environment)
    assert traced.done.stdout == ""
    assert_pairs(traced, 5)


def test_absent_library_stays_absent_and_a_weak_reference_gets_not_supported(programs, trace):
    assert not calls_in(trace(programs.build("hazards/absent_driver", link_driver=False)).path)


def test_program_that_closes_all_descriptors_keeps_its_files_and_errno(programs, trace):
    traced = trace(programs.build("hazards/closes_descriptors"))
    assert_pairs(traced, 5000)
    assert traced.report["complete"]


def test_cxx_exceptions_pass_through_deep_stacks(programs, trace):
    traced = trace(programs.build("hazards/exceptions"))
    assert traced.done.stdout == "caught\n"
    assert_pairs(traced, 200)
    deepest = max(allocation_stacks(traced.path), key=len)
    assert [frame.function for frame in deepest].count("solver::descend(int)") > 100


@pytest.mark.parametrize(
    "flags",
    [
        ("-O0",),
        ("-O2",),
        ("-O2", "-no-pie", "-Wl,--build-id=none"),
        ("-O2", "-DLARGE_BYTES=2000000"),
    ],
)
def test_stacks_cross_awkward_frames_fibers_and_handlers(programs, trace, flags):
    traced = trace(programs.build("hazards/odd_frames", *flags))
    stacks = [[frame.function for frame in stack] for stack in allocation_stacks(traced.path)]
    assert stacks[0][:5] == ["innermost", "realigned", "variable_size", "large", "main"]
    assert [stack[:2] for stack in stacks[1:]] == [
        ["innermost", "in_fiber"],
        ["innermost", "in_handler"],
    ]


def test_many_routes_to_one_stack_address_are_never_mixed_up(programs, trace):
    traced = trace(programs.build("hazards/crowded_depth", "-O0"))
    made = [tuple(map(int, line.split())) for line in traced.done.stdout.splitlines()]
    seen = [
        (holding.peak_bytes // MIB, holding.levels[-1].entered)
        for holding in read_trace(traced.path).nodes[0].holdings
        if holding.kind == "device-memory"
    ]
    assert len(made) == 48 and sorted(seen) == made


def test_each_of_many_stacks_is_written_once_however_often_it_is_met(programs, tmp_path):
    settings = {"LD_PRELOAD": str(hook_path()), "GPULEAK_JOURNALS": str(tmp_path)}
    command = [programs.build("benchmarks/many_stacks"), "1000", "3"]
    subprocess.run(command, env={**standin_environment(), **settings}, check=True)
    (definitions,) = tmp_path.glob("*/definitions")
    stacks = re.findall(r"^stack\t\d+\t(.*)", definitions.read_text(), re.M)
    # One more starts the device.
    assert len(stacks) == len(set(stacks)) == 1001


def test_threads_forks_spawns_and_exit_handlers_lose_no_call(programs, trace):
    traced = trace(programs.build("hazards/threads"), 3000)
    assert_pairs(traced, 8 * 3000 + 1)
    assert traced.report["findings"] == []
    assert traced.report["complete"]


def test_exec_ends_one_image_and_starts_another_through_a_shell(programs, trace):
    execs, balanced = programs.build("hazards/execs"), programs.build("hazards/balanced")
    traced = trace("sh", "-c", f"({execs} {execs} {balanced})")
    processes = read_trace(traced.path).nodes[0].processes
    assert [(each.pid, each.image) for each in processes] == [
        (processes[0].pid, n) for n in range(3)
    ]
    assert calls_in(traced.path)["cuMemAlloc_v2"] == 7
    assert traced.report["complete"]


def test_process_that_touches_no_traced_library_leaves_nothing(trace):
    traced = trace("sh", "-c", 'sh -c true; ls "$GPULEAK_JOURNALS"')
    assert traced.done.stdout == ""


@pytest.mark.any_driver
def test_each_kind_is_sized_and_a_context_takes_its_contents_along(programs, trace):
    node = read_trace(trace(programs.build("hazards/every_call")).path).nodes[0]
    found = {
        (each.kind, each.peak_bytes, each.endings[0].how)
        for each in node.holdings
        if each.kind != "context"
    }
    assert found == {
        ("device-memory", 4 * MIB, "context"),
        ("managed-memory", 3 * MIB, "context"),
        ("host-registration", MIB, "call"),
        ("device-memory", 16 * MIB, "context"),
        ("device-memory", 32 * MIB, "context"),
    }
    assert [(each.name, each.result) for each in node.failures] == [("cuMemHostRegister_v2", 712)]


def test_program_built_with_address_sanitizer_runs(programs, trace):
    assert_pairs(trace(programs.build("hazards/balanced", "-fsanitize=address")), 5)


def test_hook_installed_under_a_path_with_a_space_is_loaded(programs, tmp_path):
    import gpuleak

    site = tmp_path / "site packages"
    shutil.copytree(Path(gpuleak.__file__).parent, site / "gpuleak")
    shutil.copytree(hook_path().parent, site / "gpuleak/native/lib", dirs_exist_ok=True)
    path = os.pathsep.join([str(site), *sys.path[1:]])
    command = [sys.executable, "-S", "-m", "gpuleak", "run", "--simulate", "--"]
    command += ["sh", "-c", f"{programs.build('hazards/balanced')}; cat /proc/self/maps"]
    done = subprocess.run(
        command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True
    )
    assert str(site) in done.stdout
    assert report_of("trace.json")["call_count"] == 11


def test_hook_needs_only_glibc_2_28_and_exports_only_what_it_wraps():
    dump = subprocess.run(["objdump", "-pT", hook_path()], capture_output=True, text=True).stdout
    needed = {name for name in re.findall(r"NEEDED\s+(\S+)", dump) if not name.startswith("ld-")}
    assert needed == {"libc.so.6", "libdl.so.2"}
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", dump)) <= 28
    exported = set(re.findall(r"\.text\s+\w+\s+Base\s+(\w+)", dump))
    assert exported == {
        "dlsym",
        "dlvsym",
        "dlclose",
        "close",
        "gpuleak_attach_1",
        "gpuleak_record_mark",
        "gpuleak_record_block",
        "gpuleak_flush_pools",
        "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE",
        "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE",
        *re.findall(r"^CALL\((\w+)", TABLE, re.M),
    }


@pytest.mark.skipif("GPULEAK_TEST_OLD_GLIBC" not in os.environ, reason="no glibc 2.28 named")
def test_hook_records_under_glibc_2_28(programs, trace):
    root = os.environ["GPULEAK_TEST_OLD_GLIBC"]
    old = (f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64", f"-L{root}/lib64")
    nccl = programs.library("mocks/others", *old, output="libnccl.so.2", link_driver=False)
    loader = f"-Wl,--dynamic-linker={root}/lib64/ld-2.28.so,--disable-new-dtags,-rpath,{root}/lib64"
    traced = trace(programs.build("hazards/registers_once", *old, loader, link_driver=False), nccl)
    assert traced.done.stdout == "2.28\n"
    assert calls_in(traced.path) == {"ncclCommRegister": 1}


@pytest.mark.any_driver
def test_work_is_counted_by_every_route_and_not_for_a_child(programs, trace):
    report = trace(programs.build("hazards/does_work")).report
    assert (report["launch_count"], report["gaps"]) == (10, ())
