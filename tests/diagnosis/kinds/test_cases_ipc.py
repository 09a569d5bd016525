import pytest
from support.cases import also_on, assert_matches_nvml, assert_passes, on_every_vendor, only_finding
from support.commands import MIB
from support.programs import line_of

pytestmark = [pytest.mark.any_driver, on_every_vendor]

STRANDED = "stranded-ipc-mapping"


def test_mapping_closed_only_at_shutdown_is_a_leak(case):
    traced = case("stale_import")
    finding = only_finding(traced, STRANDED, "leak")
    assert (finding["bytes"], finding["count"]) == (40 * 8 * MIB, 40)
    assert finding["owner"]["role"] == "free"
    assert finding["owner"]["site"]["line"] == line_of("cases/stale_import", "free")
    assert finding["holder"]["site"]["line"] == line_of("cases/stale_import", "open")
    assert finding["holder"]["processes"] != finding["owner"]["processes"]
    assert_matches_nvml(traced, finding)


def test_eviction_does_not_excuse_a_rising_level(case):
    traced = case("partial_eviction")
    finding = only_finding(traced, STRANDED, "leak")
    assert finding["bytes"] == (20 * 4 + 256) * MIB
    assert_matches_nvml(traced, finding)


def test_saturating_cache_is_bounded(case):
    assert only_finding(case("saturating_cache"), STRANDED, "bounded")["bytes"] == 4 * 16 * MIB


def test_cache_that_starves_an_allocation_is_a_leak(case):
    finding = only_finding(case("starving_cache"), STRANDED, "leak")
    assert finding["failed_allocation"]["site"]["line"] == line_of("cases/starving_cache", "fail")


@also_on("amd")
def test_small_imports_strand_their_block_once(case):
    traced = case("small_pins_large")
    finding = only_finding(traced, STRANDED, "leak")
    assert (finding["bytes"], finding["count"]) == (40 * 2 * MIB, 80)
    assert_matches_nvml(traced, finding)


def test_memory_stranded_at_start_up_is_bounded(case):
    assert only_finding(case("stranded_at_start"), STRANDED, "bounded")["bytes"] == 12 * 8 * MIB


def test_dead_owners_pool_is_a_leak_in_one_step_and_counts_once(case):
    traced = case("dead_owner")
    finding = only_finding(traced, "dead-owner-ipc-mapping", "leak")
    assert finding["bytes"] == 256 * MIB
    assert finding["holder"]["site"]["line"] == line_of("cases/dead_owner", "open")
    assert traced.report["growth"]["observed_bytes"] <= 260 * MIB
    assert abs(traced.report["growth"]["unexplained_bytes"]) <= 4 * MIB


@pytest.mark.parametrize("pool", ["keep", "free"])
@pytest.mark.parametrize("order", ["parent-first", "child-first"])
def test_ordinary_teardown_is_no_finding(case, order, pool):
    traced = case("ordinary_teardown", order, pool)
    assert traced.report["findings"] == []
    assert_passes(traced)


def test_imports_from_an_untraced_owner_pile_up_but_are_not_called_stranded(case):
    traced = case("untraced_owner")
    finding = only_finding(traced, "ipc-import-pile-up", "leak")
    assert (finding["bytes"], finding["owner"]) == (40 * 8 * MIB, None)
    assert "stranded" not in finding["summary"]


@pytest.mark.parametrize(
    "name",
    [
        "stale_import",
        "partial_eviction",
        "saturating_cache",
        "starving_cache",
        "small_pins_large",
        "stranded_at_start",
        "dead_owner",
        "untraced_owner",
    ],
)
def test_healthy_twin_passes(case, name):
    assert_passes(case(name, "healthy"))
