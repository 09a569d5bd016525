"""Real UCX, HIP, libfabric and Intel MPI on the stand-ins. No GPU is involved."""

import re
from pathlib import Path

import pytest
from support import vendor_clients
from support.cases import assert_passes, only_finding
from support.commands import MIB, Traced, gpuleak, report_of
from support.programs import line_of

from gpuleak.trace.reader import read_trace

pytestmark = [
    pytest.mark.vendors,
    pytest.mark.skipif(not vendor_clients.FOLDER.exists(), reason="needs .ci/vendor-clients"),
]

# The holding library, its release, and the settings that stop its leak.
TRANSPORTS = {
    "ucx": ("UCX", "1.18.1", ["UCX_TLS=^rocm_ipc"]),
    "fabric-amd": ("libfabric", "2.1", ["FI_MR_CACHE_MAX_COUNT=4", "FI_HMEM_DISABLE_P2P=1"]),
    "fabric-intel": ("libfabric", "2.1", ["FI_MR_CACHE_MAX_COUNT=4", "FI_HMEM_DISABLE_P2P=1"]),
    "intel-mpi": (
        "Intel MPI",
        "2021.19.2",
        ["I_MPI_OFFLOAD_CACHE_MAX_SIZE=1", "I_MPI_OFFLOAD_IPC=0"],
    ),
}


@pytest.fixture
def client(request, ported_programs, tmp_path):
    if request.param.startswith("fabric"):
        return vendor_clients.fabric(ported_programs, tmp_path, request.param.partition("-")[2])
    return getattr(vendor_clients, request.param.replace("-", "_"))(ported_programs, tmp_path)


@pytest.fixture
def hip(programs, tmp_path):
    return vendor_clients.hip(programs, tmp_path)


def run(client, *arguments, flags=(), verb="run"):
    command = (*flags, "--simulate-vendor", client.vendor, "--", *client.command, *arguments)
    done = gpuleak(verb, *command, env=client.environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return Traced(done, "trace.json", report_of("trace.json")) if verb == "run" else done.stdout


def result_of(setting, table):
    name, _, value = setting.partition("=")
    (row,) = (e for e in table.splitlines() if name in e and not e.startswith(" "))
    assert value in row
    return row.split("  ")[-1].strip()


@pytest.mark.parametrize("client", TRANSPORTS, indirect=True)
def test_leak_is_found_with_its_library_line_and_bytes(client, request):
    library, release, settings = TRANSPORTS[request.node.callspec.params["client"]]
    traced = run(client)
    finding = only_finding(traced, "stranded-ipc-mapping", "leak")
    assert (finding["holder"]["library"], finding["holder"]["version"]) == (library, release)
    assert finding["owner"]["site"]["line"] == line_of(client.source, "free")
    assert (finding["bytes"], finding["count"]) == (40 * 4 * MIB, 40)
    assert abs(traced.report["growth"]["unexplained_bytes"]) <= 4 * MIB
    remedies = [
        (f"{e['variable']}={e['value']}", e["evidence"], e["tried"]) for e in finding["remedies"]
    ]
    assert remedies == [(each, "stand-in", False) for each in settings]
    assert traced.report["gaps"] == ()


@pytest.mark.parametrize("client", TRANSPORTS, indirect=True)
def test_healthy_twin_passes(client):
    traced = run(client, "healthy")
    assert_passes(traced)
    assert any(e["kind"] == "ipc-mapping" and e["opens"] for e in traced.report["balances"])


@pytest.mark.parametrize("client", TRANSPORTS, indirect=True)
def test_fix_finds_the_settings_that_stop_it(client, request):
    table = run(client, verb="fix")
    print(table)
    for setting in TRANSPORTS[request.node.callspec.params["client"]][2]:
        if setting == "I_MPI_OFFLOAD_IPC=0":
            # It fills a cache of 256 command lists instead, at times for most of so short a run.
            assert int(re.search(r"I_MPI_OFFLOAD_IPC 0 +(\d+) MiB", table)[1]) <= 24
        else:
            assert result_of(setting, table) == "stops it"
    assert "never met a real GPU" in table


@pytest.mark.parametrize("client", ["ucx"], indirect=True)
def test_allocations_are_seen_although_ucx_rewrites_their_imports(client):
    trace = read_trace(run(client).path)
    owner = min(trace.nodes[0].processes, key=lambda each: each.pid)
    counts = {(e.name, e.kind): e.succeeded for e in owner.calls}
    assert counts["hsa_amd_memory_pool_allocate", "device-memory"] >= 40
    assert counts["hsa_amd_memory_pool_free", "device-memory"] >= 40
    assert any("libucm_rocm" in each.path for each in trace.modules)


@pytest.mark.parametrize("client", ["intel-mpi"], indirect=True)
def test_intel_mpi_goes_through_the_real_loader(client):
    done = gpuleak(
        "run",
        "--simulate-vendor",
        "intel",
        "--",
        *client.command,
        env=client.environment | {"LD_DEBUG": "files", "LD_DEBUG_OUTPUT": "loaded"},
    )
    assert done.returncode == 0
    logs = [each.read_text() for each in Path().glob("loaded.*")]
    ranks = [each for each in logs if "libmpi.so.12" in each]
    real = f"calling init: {vendor_clients.FOLDER}/ze/lib/libze_loader.so.1"
    assert len(ranks) == 2 and all(real in each and "libze_driver.so" in each for each in ranks)


@pytest.mark.parametrize("client", ["ucx", "fabric-amd"], indirect=True)
def test_reclaiming_gives_the_memory_back_with_every_message_intact(client):
    report = run(client, flags=["--reclaim"]).report
    (finding,) = (each for each in report["findings"] if each["verdict"] == "leak")
    assert finding["reclaimed_bytes"] >= 39 * 4 * MIB
    assert report["growth"]["observed_bytes"] <= 24 * MIB
    assert "reclaiming included, has never met a real GPU" in report["notes"][0]


def test_hips_call_and_the_users_line_are_in_the_stack(hip):
    traced = run(hip)
    finding = only_finding(traced, "stranded-ipc-mapping", "leak")
    assert (finding["bytes"], finding["count"], finding["reclaim_option"]) == (320 * MIB, 40, None)
    seen = [(e["through"], e["site"]["line"]) for e in (finding["owner"], finding["holder"])]
    assert seen == [
        ("hipFree", line_of(hip.source, "free")),
        ("hipIpcOpenMemHandle", line_of(hip.source, "open")),
    ]
    assert_passes(run(hip, "closes"))


def test_memory_that_rocm_keeps_after_an_export_is_matched_and_fixed(hip):
    hip = hip._replace(variables={"GPULEAK_SIMULATED_DEVICES": "keeps-exports"})
    finding = only_finding(run(hip, "closes"), "unexplained-growth", "leak")
    assert finding["bytes"] == pytest.approx(320 * MIB, abs=16 * MIB)
    assert "that were exported and then freed" in finding["reason"]
    assert finding["owner"]["site"]["line"] == line_of(hip.source, "free")
    assert [(e["variable"], e["evidence"]) for e in finding["remedies"]] == [
        ("HSA_ENABLE_IPC_MODE_LEGACY", "read")
    ]
    table = run(hip, "closes", verb="fix")
    assert result_of("HSA_ENABLE_IPC_MODE_LEGACY=1", table) == "stops it"


def test_pytorchs_pool_is_known_on_rocm(hip):
    traced = run(hip, "pool")
    (finding,) = (each for each in traced.report["findings"] if each["verdict"] != "bounded")
    assert (finding["holder"]["library"], finding["bytes"]) == ("PyTorch", 800 * MIB)
    assert finding["holder"]["site"]["line"] == line_of(hip.source, "pool")
    assert traced.report["unseen_pools"] == ("PyTorch",)
