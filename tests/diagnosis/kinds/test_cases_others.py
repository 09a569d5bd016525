import pytest
from support.cases import assert_matches_nvml, assert_passes, on_every_vendor, only_finding, only_on
from support.commands import MIB
from support.programs import line_of

pytestmark = pytest.mark.any_driver

OBJECTS = ["stream", "event", "module", "array", "texture"]
ALLOCATIONS = {
    "device": ("allocation-pile-up", "device", 8),
    "managed": ("allocation-pile-up", "managed", 1),
    "host": ("allocation-pile-up", "host", 1),
    "pool": ("pool-allocation-pile-up", "device", 8),
}
BOTH = ["amd", "intel"]
ALSO_ON = {"stream": BOTH, "module": BOTH, "device": BOTH, "host": BOTH}
ALSO_ON |= {"event": ["intel"], "managed": ["intel"]}


def with_vendors(names, form="{}"):
    return [only_on(form.format(name), *ALSO_ON.get(name, [])) for name in names]


@pytest.mark.parametrize("kind", with_vendors(OBJECTS))
@on_every_vendor
def test_objects_leak_by_count_and_site_and_are_not_driver_overhead(case, kind):
    traced = case("objects_kept", kind)
    finding = only_finding(traced, f"{kind}-pile-up", "leak")
    assert (finding["count"], finding["holder"]["site"]["function"]) == (40, "main")
    assert abs(traced.report["growth"]["driver_overhead_bytes"]) <= 2 * MIB
    assert_matches_nvml(traced, finding)


@pytest.mark.parametrize("name", with_vendors(ALLOCATIONS))
@on_every_vendor
def test_allocations_pile_up_and_only_device_bytes_enter_the_sum(case, name):
    kind, memory, megabytes = ALLOCATIONS[name]
    traced = case("objects_kept", name)
    finding = only_finding(traced, kind, "leak")
    assert (finding["memory"], finding["bytes"]) == (memory, 40 * megabytes * MIB)
    if memory == "device":
        assert_matches_nvml(traced, finding)
    else:
        assert traced.report["growth"]["findings_bytes"] == 0


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("green-stream", "stream-pile-up"),
        # Driver 580 keeps 4 MiB of each one that is destroyed, so there the twin leaks too.
        pytest.param("green-context", "green-context-pile-up", marks=pytest.mark.standin_only),
        pytest.param("external-memory", "external-memory-pile-up", marks=pytest.mark.standin_only),
    ],
)
def test_objects_of_newer_calls_leak_by_count(case, name, kind):
    assert only_finding(case("objects_kept", name), kind, "leak")["count"] == 40
    assert_passes(case("objects_kept", name, "healthy"))


@pytest.mark.parametrize(
    ("place", "memory", "megabytes"),
    [
        ("host-pool", "host", 8),
        ("managed-pool", "managed", 8),
        ("managed-on-device", "device", 8),
        ("generic-node", "device", 32),
        pytest.param("locality-domain", "device", 8, marks=pytest.mark.standin_only),
    ],
)
def test_memory_is_booked_where_it_lies(case, place, memory, megabytes):
    traced = case("placed_elsewhere", place)
    (finding,) = (each for each in traced.report["findings"] if each["verdict"] != "bounded")
    assert (finding["verdict"], finding["memory"]) == ("leak", memory)
    assert finding["bytes"] == 40 * megabytes * MIB
    # A managed pool takes 128 MiB of the device at a time, and its spare part stays unexplained.
    spare_megabytes = 128 if place == "managed-on-device" else 4
    assert abs(traced.report["growth"]["unexplained_bytes"]) <= spare_megabytes * MIB
    assert_passes(case("placed_elsewhere", place, "healthy"))


def test_ipc_events_leak_in_the_process_that_opens_them(case):
    finding = only_finding(case("ipc_events"), "event-pile-up", "leak")
    assert finding["holder"]["site"]["line"] == line_of("cases/ipc_events", "open")


def test_graph_allocation_appears_at_launch_and_outlives_its_graph(case):
    traced = case("graph_allocation")
    finding = only_finding(traced, "pool-allocation-pile-up", "leak")
    assert finding["bytes"] == 40 * 32 * MIB
    assert finding["owner"]["site"]["line"] == line_of("cases/graph_allocation", "allocate")
    assert_matches_nvml(traced, finding)


def test_pools_reserve_is_told_from_its_use(case):
    assert only_finding(case("pool_reserve"), "pool-reserve", "bounded")["bytes"] == 256 * MIB
    assert case("pool_reserve", "healthy").report["findings"] == []


@on_every_vendor
def test_cache_of_work_areas_is_bounded(case):
    assert only_finding(case("plan_cache"), "allocation-pile-up", "bounded")["bytes"] == 96 * MIB


@pytest.mark.standin_only
def test_stray_context_names_the_rank_the_line_and_the_bytes(case):
    finding = only_finding(case("stray_context"), "stray-context", "bounded")
    assert [each["rank"] for each in finding["holder"]["processes"]] == [1]
    assert finding["holder"]["site"]["line"] == line_of("cases/stray_context", "touch")
    assert finding["bytes"] == 518 * MIB
    assert case("stray_context", "healthy").report["findings"] == []


@on_every_vendor
def test_growth_behind_balanced_calls_accuses_no_one(case):
    traced = case("hidden_growth")
    finding = only_finding(traced, "unexplained-growth", "leak")
    assert (finding["holder"]["stack"], finding["holder"]["library"], finding["owner"]) == (
        (),
        "",
        None,
    )
    assert_matches_nvml(traced, finding)


@on_every_vendor
def test_noisy_neighbour_is_shown_as_other_processes(case):
    traced = case("hidden_growth", "neighbour")
    assert traced.report["findings"] == []
    assert traced.report["growth"]["other_processes_bytes"] == pytest.approx(320 * MIB, abs=4 * MIB)
    assert_passes(traced)


@pytest.mark.parametrize(
    ("peer", "kind"),
    [
        ("mapped", "export-still-mapped"),
        ("unopened", "export-never-opened"),
        ("closed", "export-never-freed"),
    ],
)
@on_every_vendor
def test_exports_that_are_never_freed_say_what_the_peer_did(case, peer, kind):
    traced = case("exports_kept", peer)
    finding = only_finding(traced, kind, "leak")
    assert (finding["bytes"], finding["owner"]["role"]) == (40 * 8 * MIB, "export")
    assert_matches_nvml(traced, finding)


@pytest.mark.parametrize(
    "command",
    [
        *with_vendors((*OBJECTS, *ALLOCATIONS), "objects_kept {}"),
        only_on("ipc_events"),
        only_on("graph_allocation"),
        "plan_cache",
        "hidden_growth",
        "exports_kept closed",
    ],
)
@on_every_vendor
def test_healthy_twin_passes(case, command):
    assert_passes(case(*command.split(), "healthy"))
