"""What is particular to HSA and to Level Zero, on their stand-ins."""

import pytest
from support.cases import assert_passes, check_status, only_finding
from support.commands import MIB, gpuleak
from support.programs import line_of

from gpuleak.trace.reader import read_trace

pytestmark = pytest.mark.vendors
on_amd = pytest.mark.parametrize("vendor", ["amd"])
on_intel = pytest.mark.parametrize("vendor", ["intel"])
ROUTES = "hazards/hsa_routes"


@pytest.fixture
def routes(vendors_programs):
    ucm = vendors_programs.library("mocks/ucm", output="libucm.so.0", link_driver=False)
    return vendors_programs.build(ROUTES, str(ucm))


@on_amd
def test_open_of_a_repeated_handle_is_of_its_latest_export(routes, trace):
    finding = only_finding(trace(routes, "repeat"), "stranded-ipc-mapping", "leak")
    assert (finding["bytes"], finding["count"]) == (20 * 8 * MIB, 20)
    assert finding["owner"]["site"]["line"] == line_of(ROUTES, "kept")


@on_amd
def test_allocation_behind_older_ucx_is_seen_and_ends_at_the_last_shut_down(routes, trace):
    # The stand-in is preloaded last. Without that it comes after UCX, as the real runtime does.
    traced = trace("sh", "-c", f'LD_PRELOAD="${{LD_PRELOAD%:*}}" exec {routes} ucx')
    finding = only_finding(traced, "allocation-pile-up", "leak")
    assert (finding["bytes"], finding["holder"]["site"]["line"]) == (
        320 * MIB,
        line_of(ROUTES, "allocate"),
    )
    assert [(each["how"], each["count"]) for each in finding["releases"]] == [("context", 40)]
    assert "0000:43:00.0" in [each["uuid"] for each in traced.report["devices"]]


@on_amd
def test_looking_for_a_gpu_is_no_use_of_it(routes, trace):
    report = trace(routes, "probe").report
    assert (report["process_count"], report["verdict"]) == (0, "incomplete")
    assert "If the program does use ROCm" in report["gaps"][0]


@on_amd
def test_memory_kept_after_an_export_alone_is_told_from_other_growth(case, monkeypatch):
    monkeypatch.setenv("GPULEAK_SIMULATED_DEVICES", "keeps-exports")
    finding = only_finding(
        case("exports_kept", "unopened", "healthy"), "unexplained-growth", "leak"
    )
    assert finding["remedies"][0]["setting"] == "HSA_ENABLE_IPC_MODE_LEGACY=1"
    assert only_finding(case("hidden_growth"), "unexplained-growth", "leak")["remedies"] == ()
    monkeypatch.setenv("HSA_ENABLE_IPC_MODE_LEGACY", "1")
    assert_passes(case("exports_kept", "unopened", "healthy"))


@on_amd
def test_job_that_runs_out_of_memory_finishes_under_reclaim(routes, trace):
    (failed,) = trace(routes, "fill", status=90).report["failed_allocations"]
    assert (failed["call"], failed["free_bytes"]) == (
        "hsa_amd_memory_pool_allocate",
        (81920 - 50000 - 2 * 2) * MIB,
    )
    report = trace(routes, "fill", flags=["--reclaim-from=libamdhip64*"]).report
    assert not report["failed_allocations"] and "succeeded after reclaiming" in str(report["notes"])


@on_amd
def test_reclaiming_leaves_a_live_neighbour_in_a_shared_block(vendors_programs, trace):
    program = vendors_programs.build("reclaim/small_neighbours")
    report = trace(program, flags=["--reclaim-from=libamdhip64*"]).report
    assert report["reclaimed_bytes"] > 0


@pytest.mark.parametrize(
    ("vendor", "variable"), [("amd", "ROCR_VISIBLE_DEVICES"), ("intel", "ZE_AFFINITY_MASK")]
)
def test_renumbered_device_is_still_the_one_that_grows(case, monkeypatch, vendor, variable):
    monkeypatch.setenv(variable, "1")
    traced = case("stale_import")
    (device,) = traced.report["devices"]
    assert (device["uuid"], device["vendor"]) == ("0000:43:00.0", vendor)
    assert device["growth"]["findings_bytes"] >= 38 * 8 * MIB
    assert "LEAK" in gpuleak("report", "--device", "43:00", traced.path).stdout


@on_intel
@pytest.mark.parametrize("route", ["import", "handle"])
def test_open_is_matched_by_the_file_behind_its_descriptor(vendors_programs, trace, route):
    traced = trace(vendors_programs.build("hazards/ze_descriptors"), route)
    finding = only_finding(traced, "stranded-ipc-mapping", "leak")
    assert (finding["bytes"], finding["count"]) == (40 * 6 * MIB, 40)
    assert finding["owner"]["site"]["line"] == line_of("hazards/ze_descriptors", "small")
    calls = [call for each in read_trace(traced.path).nodes[0].processes for call in each.calls]
    assert [e.succeeded for e in calls if e.name == "zeMemGetAllocProperties"] == [80]


@on_intel
def test_flat_line_of_a_hidden_device_is_unknown_and_does_not_pass(case, monkeypatch):
    monkeypatch.setenv("GPULEAK_SIMULATED_DEVICES", "hidden")
    for traced in (case("stale_import", "healthy"), case("hidden_growth")):
        assert (traced.report["verdict"], check_status(traced)) == ("incomplete", 3)
        assert traced.report["growth"]["observed_bytes"] is None
        assert "growth is unknown" in traced.report["gaps"][0]
    only_finding(case("stale_import"), "stranded-ipc-mapping", "leak")


@on_intel
def test_reclaiming_says_that_it_does_not_cover_level_zero(vendors_programs, trace):
    program = vendors_programs.build("cases/stale_import")
    report = trace(program, flags=["--reclaim"]).report
    assert (report["reclaimed_bytes"], report["findings"][0]["reclaim_option"]) == (0, None)
    assert "Reclaiming does not cover Level Zero" in str(report["notes"])


@on_intel
def test_device_without_an_address_is_a_gap(vendors_programs, trace):
    program = vendors_programs.build("cases/stale_import")
    traced = trace(
        "sh", "-c", f'touch "$GPULEAK_SIMULATED_MACHINE/no-pci-address"; {program} healthy'
    )
    assert check_status(traced) == 3
    assert "whose PCI address libze_loader did not give" in traced.report["gaps"][0]
