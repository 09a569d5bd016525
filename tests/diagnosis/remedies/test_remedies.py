"""Which settings are offered for which release of a library."""

import re

import pytest
from support.recorded import TESTS

from gpuleak.diagnosis.model import Attribution, StackFrame
from gpuleak.diagnosis.remedies.catalogue import CATALOGUE
from gpuleak.diagnosis.remedies.matching import MCA_PREFIX, find_dangers_in_force, find_remedies

ROOT = TESTS.parent
MPICH_CACHE = "MPIR_CVAR_CH4_IPC_GPU_HANDLE_CACHE"
MPICH_SIZE = "MPIR_CVAR_CH4_IPC_GPU_CACHE_SIZE=0"
UCX_LIMIT, UCX_OFF = "UCX_RCACHE_MAX_REGIONS=64", "UCX_RCACHE_ENABLE=n"
UCX_DIRECT = "UCX_IB_REG_METHODS=direct"
UCX_IPC = ["UCX_CUDA_IPC_CACHE_MAX_REGIONS=4", "UCX_CUDA_IPC_CACHE=n"]
PSM3 = ["PSM3_CUDA_MEMCACHE_SIZE=4", "PSM3_CUDA_MEMCACHE_ENABLED=0"]
FABRIC_LIMITS = ["FI_MR_CACHE_MAX_COUNT=16", "FI_EFA_MR_MAX_CACHED_COUNT=16"]
PSM2 = ["PSM2_CUDA_MEMCACHE_SIZE=4", "PSM2_CUDA_MEMCACHE_ENABLED=0"]
EXPANDABLE = "expandable_segments:True"


def attribution(library, version):
    return Attribution(library, version, None, (), (), None, None)


def remedies(library, version, holds, **settings):
    return list(find_remedies(attribution(library, version), holds, [settings], ["./app"]))


@pytest.mark.parametrize(
    ("library", "version", "holds", "expected"),
    [
        ("MPICH", "3.3.2", "ipc-mapping", []),
        ("MPICH", "3.4", "ipc-mapping", [f"{MPICH_CACHE}=0"]),
        ("MPICH", "4.1.3", "ipc-mapping", [f"{MPICH_CACHE}=0"]),
        ("MPICH", "4.2.0", "ipc-mapping", [f"{MPICH_CACHE}=disabled"]),
        ("MPICH", "5.0.2", "ipc-mapping", [f"{MPICH_CACHE}=disabled"]),
        ("MPICH", "5.1.0a1", "ipc-mapping", [MPICH_SIZE]),
        ("MVAPICH", "2.3.7-1", "ipc-mapping", ["MV2_CUDA_ENABLE_IPC_CACHE=0"]),
        ("MVAPICH", "3.0rc", "ipc-mapping", [f"{MPICH_CACHE}=0"]),
        ("MVAPICH", "4.1", "ipc-mapping", [f"{MPICH_CACHE}=disabled"]),
        ("UCX", "1.17.0", "memory-mapping", []),
        ("UCX", "1.18.1", "memory-mapping", UCX_IPC[1:]),
        ("UCX", "1.10.1", "registration", [UCX_DIRECT]),
        ("UCX", "1.11.0", "registration", [UCX_LIMIT, UCX_DIRECT]),
        ("UCX", "1.13.1", "registration", [UCX_LIMIT, UCX_OFF, UCX_DIRECT]),
        ("UCX", "1.16.0", "registration", [UCX_LIMIT, UCX_OFF]),
        ("libfabric", "1.7", "registration", []),
        ("libfabric", "1.8", "registration", FABRIC_LIMITS),
        (
            "libfabric",
            "1.11",
            "registration",
            ["FI_MR_CUDA_CACHE_MONITOR_ENABLED=0", *FABRIC_LIMITS],
        ),
        ("libfabric", "2.6", "ipc-mapping", FABRIC_LIMITS[:1]),
        ("PSM2", None, "ipc-mapping", PSM2),
        ("NCCL", "2.18.6", "registration", []),
        ("NCCL", "2.19.1", "registration", ["NCCL_LOCAL_REGISTER=0"]),
        ("PyTorch", "2.0.1", "device-memory", []),
        ("PyTorch", "2.1.0+cu121", "device-memory", [f"PYTORCH_CUDA_ALLOC_CONF={EXPANDABLE}"]),
    ],
)
def test_each_release_gets_the_settings_that_it_reads(library, version, holds, expected):
    assert [each.setting for each in remedies(library, version, holds)] == expected


def test_unknown_release_gets_every_setting_with_its_range():
    assert [(each.value, each.versions) for each in remedies("MPICH", None, "ipc-mapping")] == [
        ("disabled", "MPICH from 4.2 before 5.1"),
        ("0", "MPICH from 3.4 before 4.2"),
        ("0", "MPICH from 5.1"),
    ]


@pytest.mark.parametrize(("count", "is_offered"), [("0", True), ("8", False), ("64", True)])
def test_zero_is_no_limit_for_efa(count, is_offered):
    offered = remedies("libfabric", "2.6", "descriptor", FI_EFA_MR_MAX_CACHED_COUNT=count)
    assert (FABRIC_LIMITS[1] in [each.setting for each in offered]) == is_offered


@pytest.mark.parametrize(("version", "tried"), [("2.11.0+cu130", True), ("2.1.1", False)])
def test_expandable_segments_were_tried_on_one_release(version, tried):
    assert [each.tried for each in remedies("PyTorch", version, "device-memory")] == [tried]


@pytest.mark.parametrize(
    ("version", "settings", "read_from"),
    [
        ("2.9.1", {"PYTORCH_CUDA_ALLOC_CONF": EXPANDABLE}, "PYTORCH_CUDA_ALLOC_CONF"),
        ("2.9.1", {"PYTORCH_ALLOC_CONF": EXPANDABLE}, None),
        ("2.10.0", {"PYTORCH_ALLOC_CONF": f"backend:native, {EXPANDABLE}"}, "PYTORCH_ALLOC_CONF"),
        ("2.11.0", {"PYTORCH_ALLOC_CONF": EXPANDABLE, "PYTORCH_CUDA_ALLOC_CONF": "a:b"}, None),
    ],
)
def test_pytorch_reads_its_new_variable_only_without_the_old(version, settings, read_from):
    assert bool(remedies("PyTorch", version, "device-memory", **settings)) == (not read_from)
    dangers = find_dangers_in_force(attribution("PyTorch", version), settings)
    assert [each.partition("=")[0] for each in dangers] == ([read_from] if read_from else [])


@pytest.mark.parametrize("holds", ["ipc-mapping", "memory-mapping", "memory-handle", "pool-import"])
def test_ucx_cache_settings_reach_every_import_and_were_tried_on_one_kind(holds):
    offered = [(each.setting, each.tried) for each in remedies("UCX", "1.22.0", holds)]
    assert offered == [(each, holds == "ipc-mapping") for each in UCX_IPC]


def test_danger_of_a_setting_with_several_entries_is_told_once():
    assert (
        len(list(find_dangers_in_force(attribution("UCX", None), {"UCX_CUDA_IPC_CACHE": "n"}))) == 1
    )


@pytest.mark.parametrize(
    ("library", "function", "module", "settings", "expected"),
    [
        ("libfabric", "psm3_cuda_memhandle_acquire", "/lib/libfabric.so.1", {}, PSM3),
        ("libfabric", "am_cuda_memhandle_acquire", "/lib/libfabric.so.1", {}, PSM3),
        ("libfabric", None, "/lib/libpsm3-fi.so", {}, PSM3),
        ("libfabric", None, "/lib/libfabric.so.1", {"FI_PROVIDER": "psm3"}, PSM3),
        ("libfabric", None, "/psm3/libfabric.so.1", {"FI_PROVIDER": "^psm3"}, FABRIC_LIMITS[:1]),
        ("UCX", "uct_cuda_copy_mem_alloc", "/lib/libuct_cuda.so.0", {}, []),
    ],
)
def test_settings_go_by_the_part_of_the_library_that_holds(
    library, function, module, settings, expected
):
    holder = Attribution(
        library, "1.22", None, (), (StackFrame(function, None, None, module, 1),), None, None
    )
    holds = "memory-mapping" if library == "UCX" else "ipc-mapping"
    assert [each.setting for each in find_remedies(holder, holds, [settings], [])] == expected


def test_mvapich_reads_its_own_name_of_the_setting():
    assert remedies("MVAPICH", "4.1", "ipc-mapping", MVP_CH4_IPC_GPU_HANDLE_CACHE="disabled") == []


def test_mvapich_is_told_from_mpich_by_its_own_words_and_keeps_mpichs_ids(programs, trace):
    ids = set()
    for file, description, name, release in (
        ("libmpi.so.0", "MPICH Version:      5.1.0a1", "MPICH", "5.1.0a1"),
        ("libmpi.so.12", r"MVAPICH2 Version      :\t2.3.7", "MVAPICH", "2.3.7"),
        ("libmpi.so.0", "MVAPICH Version:        4.1", "MVAPICH", "4.1"),
    ):
        library = programs.library(
            "mocks/mpi_version", f'-DDESCRIPTION="{description}"', output=file
        )
        report = trace(programs.build("hazards/calls_probe", str(library))).report
        (finding,) = report["findings"]
        assert (finding["holder"]["library"], finding["holder"]["version"]) == (name, release)
        assert {k: v for k, v in report["versions"].items() if "PICH" in k} == {name: release}
        ids.add(finding["id"])
    assert len(ids) == 1


def test_docs_list_every_setting():
    docs = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("diagnosis", "vendors"))
    for entry in CATALOGUE:
        name = entry.variable.removeprefix(MCA_PREFIX)
        assert re.search(f"`{name}[= ]{re.escape(entry.value)}`", docs), entry


def test_hook_records_every_variable():
    """Otherwise a setting would be offered although it is in force."""
    source = (ROOT / "gpuleak/native/hook/core/settings.c").read_text()
    allowed = tuple(re.findall(r'^    "(\w+=?)",$', source, re.M))
    names = {name for entry in CATALOGUE for name in (entry.variable, entry.new_name) if name}
    unrecorded = {name for name in names if not f"{name}=".startswith(allowed)}
    assert not unrecorded
