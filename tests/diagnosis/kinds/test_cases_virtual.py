import pytest
from support.cases import (
    also_on,
    assert_matches_nvml,
    assert_passes,
    lines_of,
    on_every_vendor,
    only_finding,
    only_on,
)
from support.commands import MIB
from support.programs import line_of

from gpuleak.trace.reader import read_trace

pytestmark = pytest.mark.any_driver


@pytest.mark.parametrize("call", ["create", only_on("retain", "amd")])
@on_every_vendor
def test_unmapped_block_with_a_reference_left_is_a_leak_of_that_call(case, call):
    traced = case("handle_kept", call)
    finding = only_finding(traced, "unmapped-handle", "leak")
    assert finding["bytes"] == 40 * 8 * MIB
    assert lines_of(finding) == tuple(line_of("cases/handle_kept", at) for at in ("create", call))
    assert_matches_nvml(traced, finding)


@on_every_vendor
def test_what_an_error_path_leaves_is_tied_to_the_failed_call(case):
    traced = case("error_path")
    blocks, ranges = traced.report["findings"]
    assert (blocks["kind"], blocks["bytes"], blocks["count"]) == ("unused-handle", 32 * MIB, 8)
    assert (ranges["kind"], ranges["bytes"], ranges["count"]) == ("address-range-pile-up", 0, 4)
    for finding in (blocks, ranges):
        assert finding["verdict"] == "leak"
        assert finding["failed_allocation"]["site"]["line"] == line_of("cases/error_path", "create")
    assert_matches_nvml(traced, blocks)


@on_every_vendor
def test_mappings_unmapped_singly_or_together_leave_nothing(case):
    traced = case("freed_in_parts")
    assert traced.report["findings"] == []
    holdings = [
        each
        for each in read_trace(traced.path).nodes[0].holdings
        if each.kind not in ("context", "stream")
    ]
    assert {ending.how for each in holdings for ending in each.endings} == {"call"}
    assert max(each.peak_bytes for each in holdings if each.counted) == 16 * MIB
    assert {each.levels[-1].size_bytes for each in holdings} == {0}


@also_on("amd")
def test_descriptor_keeps_memory_that_nvml_charges_to_no_process(case):
    traced = case("descriptor_kept")
    finding = only_finding(traced, "stranded-descriptor", "leak")
    assert (finding["bytes"], finding["count"]) == (40 * 8 * MIB, 40)
    assert finding["owner"]["site"]["line"] == line_of("cases/descriptor_kept", "release")
    assert_matches_nvml(traced, finding)


@on_every_vendor
def test_import_by_descriptor_is_matched_to_the_right_block(case):
    traced = case("import_kept")
    finding = only_finding(traced, "stranded-import", "leak")
    assert finding["bytes"] == 40 * 6 * MIB
    assert lines_of(finding) == tuple(
        line_of("cases/import_kept", at) for at in ("release", "import")
    )
    assert_matches_nvml(traced, finding)


@pytest.mark.standin_only
def test_multicast_objects_leak_by_count(case):
    finding = only_finding(case("multicast_kept"), "multicast-pile-up", "leak")
    assert (finding["count"], finding["bytes"]) == (40, 0)


@pytest.mark.standin_only
def test_memory_that_stays_bound_to_a_multicast_object_is_stranded(case):
    (finding,) = case("multicast_bound").report["findings"]
    assert (finding["verdict"], finding["holds"]) == ("leak", "multicast-binding")
    assert (finding["count"], finding["bytes"]) == (40, 320 * MIB)
    assert_passes(case("multicast_bound", "healthy"))


@pytest.mark.parametrize(
    "command",
    [
        "handle_kept create",
        only_on("handle_kept retain", "amd"),
        "error_path",
        only_on("descriptor_kept", "amd"),
        "import_kept",
        pytest.param("multicast_kept", marks=[pytest.mark.standin_only, also_on()]),
    ],
)
@on_every_vendor
def test_healthy_twin_passes(case, command):
    assert_passes(case(*command.split(), "healthy"))
