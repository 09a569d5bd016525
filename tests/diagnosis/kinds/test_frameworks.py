"""PyTorch, CuPy and JAX on a real GPU: live under --gpu, and otherwise from recorded traces."""

import os
import subprocess
import sys

import pytest
from support.cases import assert_matches_nvml, assert_passes, only_finding
from support.commands import MIB, Traced, gpuleak, report_of
from support.programs import SOURCES, line_of
from support.recorded import RECORDED, TESTS
from support.ring import TRANSPORTS, mpi_environment, prefix_of

pytestmark = pytest.mark.any_driver

SHARE, CASES = TESTS / "programs/workloads/torch_share.py", SOURCES / "python/torch_cases.py"
UNSEEN = {"GPULEAK_NO_POOLS": "1"}
"""test_framework_pools.py has what is seen inside."""
ALLOCATORS = {"default": "", "expandable": "expandable_segments:True"}


@pytest.fixture
def python(request, trace, on_gpu):
    def run(*arguments, launcher=(), environment=os.environ, **settings):
        if on_gpu:
            return trace(*launcher, sys.executable, *arguments, env={**environment, **settings})
        path = RECORDED / f"{request.node.name}.json.gz"
        return Traced(None, path, report_of(path))

    return run


def source_of(attribution):
    return SHARE.read_text().splitlines()[attribution["site"]["line"] - 1].strip()


def test_consumer_keeps(python):
    traced = python(SHARE, "consumer-keeps")
    finding = only_finding(traced, "export-still-mapped", "leak")
    assert (finding["holder"]["library"], finding["bytes"]) == ("PyTorch", 1024 * MIB)
    assert finding["share_of_growth"] == pytest.approx(1, abs=0.1)
    assert source_of(finding["holder"]) == "weights = tensors.get()"
    assert source_of(finding["owner"]).startswith("weights = torch.empty")


def test_never_received(python):
    finding = only_finding(python(SHARE, "never-received"), "export-never-opened", "leak")
    assert (source_of(finding["owner"]), finding["bytes"]) == ("reduce_tensor(weights)", 1024 * MIB)


def test_producer_dies(python):
    finding = only_finding(python(SHARE, "producer-dies"), "dead-owner-ipc-mapping", "leak")
    assert (finding["bytes"], source_of(finding["holder"])) == (
        1024 * MIB,
        "weights = tensors.get()",
    )


def test_clean_sharing(python):
    assert_passes(python(SHARE, "clean"))


def test_counter_misses_zero(python):
    traced = python(CASES, "counter-misses-zero")
    finding = only_finding(traced, "export-never-freed", "leak")
    assert finding["owner"]["site"]["line"] == line_of("python/torch_cases", "export")
    assert "export once for each consumer" in finding["advice"][0]
    assert_matches_nvml(traced, finding)


def test_one_export_for_each_consumer(python):
    assert_passes(python(CASES, "one-export-each"))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_growing_list(python, allocator):
    traced = python(CASES, "growing-list", PYTORCH_CUDA_ALLOC_CONF=ALLOCATORS[allocator], **UNSEEN)
    kind = "allocation-pile-up" if allocator == "default" else "block-pile-up"
    finding = only_finding(traced, kind, "leak")
    assert (finding["holder"]["library"], finding["labels"][0]) == ("PyTorch", "Grew at")
    assert finding["holder"]["site"]["line"] == line_of("python/torch_cases", "temporary")
    assert "may be another" in finding["advice"][0]
    assert "_record_memory_history" in finding["advice"][0]
    assert_matches_nvml(traced, finding)


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_level_list(python, allocator):
    assert_passes(python(CASES, "level", PYTORCH_CUDA_ALLOC_CONF=ALLOCATORS[allocator]))


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_fragmenting_pool(python, allocator):
    report = python(
        CASES, "fragmenting", PYTORCH_CUDA_ALLOC_CONF=ALLOCATORS[allocator], **UNSEEN
    ).report
    offered = [remedy["value"] for each in report["findings"] for remedy in each["remedies"]]
    if allocator == "default":
        blocks = range(64, 184, 2)
        assert report["findings"][0]["bytes"] == sum(blocks) * MIB
        assert offered == [ALLOCATORS["expandable"]]
    else:
        assert (report["growth"]["observed_bytes"] < 256 * MIB, offered) == (True, [])


@pytest.mark.parametrize("name", ["pytorch", "cupy", "jax", "mpi4py"])
def test_healthy_program(python, on_gpu, name):
    launcher, environment = [], os.environ
    if on_gpu and name == "mpi4py":
        prefix = prefix_of("ucx")
        launcher = [prefix / "bin/mpirun", "-n", "2", *TRANSPORTS["ucx"][1].split()]
        environment = mpi_environment(prefix)
    arguments = [SOURCES / "python/healthy.py", name]
    # JAX otherwise picks its kernels by timing them, which changes the result from run to run.
    environment = {**environment, "XLA_FLAGS": "--xla_gpu_autotune_level=0"}
    traced = python(*arguments, launcher=launcher, environment=environment)
    if on_gpu:
        command = [*launcher, sys.executable, *arguments]
        bare = subprocess.run(
            command, env=environment, capture_output=True, errors="replace", check=True
        )
        assert traced.done.stdout == bare.stdout != ""
        assert "profiler saw kernels: False" not in bare.stdout
    assert_passes(traced)


def test_pinned_copies(python):
    finding = only_finding(
        python(TESTS / "programs/workloads/pool_cases.py", "pinned-copies", **UNSEEN),
        "allocation-pile-up",
        "leak",
    )
    assert (finding["memory"], finding["bytes"]) == ("host", 150 * 4 * MIB)


def test_leak_under_a_pools_reserve_is_said_not_to_be_seen(python):
    traced = python(TESTS / "programs/workloads/pool_cases.py", "under-the-reserve", **UNSEEN)
    assert "did not see inside PyTorch's pool" in gpuleak("report", traced.path).stdout
