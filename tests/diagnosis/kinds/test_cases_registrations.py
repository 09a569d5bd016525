"""libfabric and UCX are the real ones. What needs an adapter is a mock behind the real header."""

import os
from pathlib import Path

import pytest
from support.cases import (
    also_on,
    assert_matches_nvml,
    assert_passes,
    on_every_vendor,
    only_finding,
    only_on,
)
from support.commands import MIB
from support.programs import SOURCES, line_of

from gpuleak.trace.reader import read_trace

HEADERS = ("infiniband/verbs.h", "rdma/fabric.h", "ucp/api/ucp.h")
needs_headers = pytest.mark.skipif(
    not all(Path("/usr/include", header).exists() for header in HEADERS),
    reason="needs libibverbs-dev, libfabric-dev and libucx-dev",
)


@pytest.fixture
def mock_verbs(vendors_programs):
    script = f"-Wl,--version-script={SOURCES}/mocks/verbs.map,-soname,libibverbs.so.1"
    return vendors_programs.library("mocks/verbs", script, output="libibverbs.so.1")


@pytest.fixture
def verbs(vendors_programs, trace, mock_verbs):
    program = vendors_programs.build(
        "cases/verbs", str(mock_verbs), f"-Wl,-rpath,{mock_verbs.parent}"
    )
    return lambda *arguments: trace(program, *arguments)


@pytest.fixture
def cached_fabric(vendors_programs, trace):
    """The real libfabric links the real libibverbs, so the mock is preloaded over it."""
    programs = vendors_programs
    mock = programs.library("mocks/verbs", output="libibverbs-mock.so")
    provider = programs.library("mocks/provider", "-lfabric", output="libmock-fi.so")
    program = programs.build("cases/fabric", "-lfabric")

    def run(cache, *arguments):
        settings = {
            "FI_PROVIDER_PATH": str(provider.parent),
            "FI_PROVIDER": "mock",
            "MOCK_CACHE": cache,
        }
        preload = f'LD_PRELOAD="$LD_PRELOAD:{mock}" exec "$@"'
        command = ("sh", "-c", preload, "sh", program, "mock", "device", "reg", *arguments)
        return trace(*command, env={**os.environ, **settings})

    return run


@pytest.mark.any_driver
@on_every_vendor
def test_host_registrations_pile_up_outside_the_device_sum(case):
    traced = case("host_registrations")
    finding = only_finding(traced, "registration-pile-up", "leak")
    assert (finding["memory"], finding["bytes"], finding["count"]) == ("host", 40 * MIB, 40)
    assert traced.report["growth"]["findings_bytes"] == 0
    assert_passes(case("host_registrations", "healthy"))


@pytest.mark.any_driver
@also_on("amd")
def test_descriptors_leak_although_memory_is_flat(case):
    finding = only_finding(case("descriptor_per_registration"), "descriptor-pile-up", "leak")
    assert (finding["count"], finding["bytes"]) == (40, 0)
    assert finding["holder"]["site"]["line"] == line_of("cases/descriptor_per_registration", "take")
    assert_passes(case("descriptor_per_registration", "healthy"))


@needs_headers
@pytest.mark.parametrize(
    "form", ["macro", only_on("versioned"), only_on("again"), only_on("dmabuf", "amd")]
)
@on_every_vendor
def test_registration_that_outlives_its_memory_counts_once(verbs, form):
    traced = verbs(form)
    finding = only_finding(traced, "stranded-registration", "leak")
    assert (finding["memory"], finding["bytes"], finding["count"]) == ("device", 160 * MIB, 40)
    assert finding["owner"]["site"]["line"] == line_of("cases/verbs", "free")
    assert finding["share_of_growth"] > 0.95
    assert_passes(verbs(form, "healthy"))


@needs_headers
def test_verbs_registrations_of_host_memory_are_host_bytes(verbs):
    finding = only_finding(verbs("host"), "registration-pile-up", "leak")
    assert (finding["memory"], finding["bytes"]) == ("host", 160 * MIB)
    assert [each["how"] for each in finding["releases"]] == ["session"]


@needs_headers
@on_every_vendor
def test_cache_below_balanced_calls_is_the_holder(cached_fabric):
    traced = cached_fabric("1000")
    finding = only_finding(traced, "stranded-registration", "leak")
    assert (finding["holder"]["library"], finding["bytes"], finding["count"]) == (
        "libfabric",
        160 * MIB,
        40,
    )
    assert finding["owner"]["site"]["line"] == line_of("cases/fabric", "free")
    assert "FI_MR_CACHE_MAX_COUNT=16" in [each["setting"] for each in finding["remedies"]]
    (upper,) = (each for each in traced.report["balances"] if each["kind"] == "upper-registration")
    assert upper["opens"] == upper["closes"] == 40
    assert_matches_nvml(traced, finding)


@needs_headers
@on_every_vendor
def test_limited_cache_below_is_bounded(cached_fabric):
    assert only_finding(cached_fabric("8"), "stranded-registration", "bounded")["bytes"] == 32 * MIB


@needs_headers
@pytest.mark.parametrize("cache", ["0", "reuse"])
@on_every_vendor
def test_no_cache_and_address_reuse_are_no_finding(cached_fabric, cache):
    assert cached_fabric(cache).report["findings"] == []


@needs_headers
def test_program_that_never_closes_gets_no_cache_remedy(cached_fabric):
    finding = only_finding(cached_fabric("1000", "unclosed"), "stranded-registration", "leak")
    assert (finding["count"], finding["remedies"]) == (40, ())


@needs_headers
@pytest.mark.parametrize("form", ["reg", "regv", "regattr"])
def test_real_providers_inline_calls_are_seen(programs, trace, form):
    command = (programs.build("cases/fabric", "-lfabric"), "shm", "host", form)
    environment = {**os.environ, "FI_PROVIDER": "shm"}
    finding = only_finding(
        trace(*command, "unclosed", env=environment), "registration-pile-up", "leak"
    )
    assert (finding["memory"], finding["bytes"]) == ("host", 160 * MIB)
    assert_passes(trace(*command, env=environment))


@needs_headers
def test_real_ucx_mappings_pile_up(programs, trace):
    program, environment = programs.build("cases/ucx", "-lucp"), {**os.environ, "UCX_TLS": "self"}
    traced = trace(program, env=environment)
    finding = only_finding(traced, "registration-pile-up", "leak")
    assert (finding["bytes"], finding["holder"]["site"]["line"]) == (
        40 * MIB,
        line_of("cases/ucx", "map"),
    )
    assert_passes(trace(program, "healthy", env=environment))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("cxi", "libcxi.so.1"),
        ("gdrcopy", "libgdrapi.so.2"),
        ("nccl", "libnccl.so.2"),
        ("cufile", "libcufile.so.0"),
    ],
)
def test_registration_that_keeps_no_memory_explains_no_growth(programs, trace, name, file):
    program = programs.build(
        "cases/other_registrations", str(programs.library("mocks/others", output=file))
    )
    traced = trace(program, name)
    assert only_finding(traced, "stranded-registration", "leak")["count"] == 40
    assert traced.report["growth"]["findings_bytes"] == 0
    assert len(read_trace(traced.path).nodes[0].failures) == 0
    assert_passes(trace(program, name, "healthy"))


@needs_headers
def test_structs_agree_with_the_real_headers(programs):
    assert programs.build("hazards/abi", link_driver=False).exists()
    if prefix := os.environ.get("GPULEAK_TEST_OPENMPI5"):
        assert programs.build(
            "hazards/abi", "-DHAS_REG_MR_EX", f"-isystem{prefix}/include"
        ).exists()
