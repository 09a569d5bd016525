"""Inside the real frameworks' pools: on a GPU under --gpu, and otherwise on the stand-in."""

import functools
import os
import re
import signal
import subprocess

import pytest
from support.cases import assert_passes, only_finding
from support.commands import MIB, gpuleak
from support.programs import SOURCES, line_of
from support.running import standin_environment

from gpuleak.trace.reader import read_trace

pytestmark = [pytest.mark.any_driver, pytest.mark.slow]

KIND = "pool-block-pile-up"
GRAPH = "grad_fn -> tensors saved for backward"
LEAKS = {
    "loss_sum": (45, f"loss_sum() local total -> {GRAPH}", ".item()"),
    "outputs_list": (15, "outputs_list() local outputs -> list[]", "Remove entries"),
    "gradients_kept": (15, "gradients_kept() local history -> dict[]", "Remove entries"),
    "slices_kept": (15, "global METER -> Meter.seen -> list[] -> _base", ".clone()"),
    "columns_kept": (15, "columns_kept() local columns -> list[]", ".clone()"),
    "unbounded_cache": (16.7, "global mask -> _lru_cache_wrapper -> dict[]", "maxsize"),
    "exceptions_kept": (
        15,
        "exceptions_kept() local failures -> list[] -> ValueError -> traceback"
        " -> attempt() local hidden",
        "str(error)",
    ),
    "hook_collects": (
        15,
        "hook_collects() local model -> Sequential._forward_hooks -> OrderedDict[]"
        " -> <lambda>() closure variable activations -> list[]",
        "remove()",
    ),
    "inference": (15, "inference() local answers -> list[]", "Remove entries"),
    "garbage_cycle": (15, "a reference cycle -> Sample.me -> Sample.features", "weakref"),
    "concatenated": (15, "concatenated() local history", "Drop `history`"),
    "in_a_thread": (15, "serve() local replies -> deque[]", "Remove entries"),
    "comprehension": (15, "a running expression or native code -> list[]", "Remove entries"),
    "own_backward": (15, "global Keeping -> Keeping.seen -> list[]", "Remove entries"),
}
"""For each case: the MiB that it keeps, the path to them, and a part of the advice."""
HEALTHY = re.findall(r"^def (healthy_\w+)", (SOURCES / "python/pool_leaks.py").read_text(), re.M)
TRAINERS = {
    "distributed": (15, "train_in_parallel() local losses -> list[]"),
    "workers": (15, "workers() local inputs -> list[]"),
    "compiled": (15, "compiled() local outputs -> list[]"),
    "graphs": (15, "graphs() local captured -> dict[] -> tuple[]"),
    "lightning": (15, "Module.predictions -> list[]"),
    "trainer": (30, "Recording.seen -> list[]"),
    "generate": (124, "generate() local caches -> list[] -> DynamicCache.layers"),
}
JOBS = {
    "resnet": (7.3, "resnet() local figures -> dict['scores'] -> list[]"),
    "recurrent": (2950, f"recurrent() local output -> {GRAPH}"),
    "fine_tuning": (None, "fine_tuning() local log -> list[] -> dict['result']"),
    "replayed": (750, "replayed() local outputs -> list[]"),
    "nccl": (200, "nccl() local seen -> list[]"),
    "flax": (600, "flax() local checkpoints -> list[]"),
    "spectra": (323, "spectra() local rows -> list[] -> base"),
}
NEEDS = {"lightning": ["lightning"], "trainer": ["transformers", "accelerate"]}
NEEDS["generate"] = ["transformers"]


@pytest.fixture
def python(frameworks, trace):
    def run(name, *arguments, status=0, **settings):
        environment = {**os.environ, **frameworks.environment, **settings}
        # A test's own folder is too long a path for multiprocessing's sockets.
        command = ("env", "TMPDIR=/tmp", frameworks.python, SOURCES / f"{name}.py", *arguments)
        return trace(*command, status=status, env=environment)

    return run


def path_of(finding):
    return re.sub(r"\[\d+\]", "[]", " -> ".join(finding["kept_by"] or ()))


def assert_leak(finding, size_mib):
    """What is in flight at the end counts too, which is a few blocks of 60."""
    assert (finding["kind"], finding["verdict"]) == (KIND, "leak")
    assert finding["bytes"] == pytest.approx(size_mib * MIB, rel=0.1)


def test_ordinary_leaks_have_their_line_size_keeper_and_advice(python, frameworks):
    findings = python("python/pool_leaks", *LEAKS).report["findings"]
    serious = [each for each in findings if each["verdict"] != "bounded"]
    assert len(serious) == len(LEAKS)
    for name, (size_mib, path, advice) in LEAKS.items():
        # There the graph of a mean keeps its input too, which is a fourth batch.
        size_mib = 60 if name == "loss_sum" and frameworks.torch_release < (2, 2) else size_mib
        (finding,) = (each for each in serious if path_of(each) == path)
        own = (each for each in finding["holder"]["stack"] if "pool_leaks" in (each["file"] or ""))
        assert next(own)["line"] == line_of("python/pool_leaks", name)
        assert_leak(finding, size_mib)
        assert finding["bytes_per_iteration"] == pytest.approx(size_mib * MIB / 60, rel=0.15), name
        assert advice in finding["advice"][0]


def test_gradients_that_their_tensors_keep_are_of_the_same_leak(python):
    finding = only_finding(python("python/pool_leaks", "inputs_gradients"), KIND, "leak")
    assert_leak(finding, 30)
    assert path_of(finding).startswith("inputs_gradients() local inputs -> list[]")


def test_concatenation_is_a_leak_though_its_last_blocks_are_written_late(python):
    name = "concatenated_without_pauses"
    finding = only_finding(python("python/pool_leaks", name), KIND, "leak")
    assert_leak(finding, 60)
    assert finding["holder"]["site"]["line"] == line_of("python/pool_leaks", name)


def test_activations_from_the_same_stack_are_no_part_of_a_small_leak(python):
    finding = only_finding(python("python/pool_leaks", "small_outputs"), KIND, "leak")
    assert_leak(finding, 15)
    assert finding["bytes_per_iteration"] == pytest.approx(MIB / 4, rel=0.1)
    assert finding["bytes_by_holder"][0] == pytest.approx(15 * MIB, rel=0.1)
    assert path_of(finding) == "small_outputs() local outputs -> list[]"


def test_leak_keeps_its_path_although_its_line_runs_again_after_it_is_dropped(python):
    finding = only_finding(python("python/pool_leaks", "dropped_at_the_end"), KIND, "leak")
    assert path_of(finding) == "dropped() local outputs -> list[]"


def test_leak_keeps_its_path_among_many_more_blocks_in_flight_from_its_stack(python):
    finding = only_finding(python("python/pool_leaks", "one_of_many"), KIND, "leak")
    assert path_of(finding) == "one_of_many() local kept -> list[]"


def test_path_is_taken_back_once_its_line_goes_on_without_what_it_kept(python):
    trace = read_trace(python("python/pool_leaks", "dropped_half_way").path)
    (holding,) = (each for each in trace.nodes[0].holdings if each.kind == "pool-block")
    assert (holding.peak_count, holding.keeper) == (60, None)


@pytest.mark.long
def test_leak_that_starts_late_has_its_figure_for_the_steps_since(python):
    finding = only_finding(python("python/pool_leaks", "starts_late"), KIND, "leak")
    assert_leak(finding, 15)
    assert finding["bytes_per_iteration"] == pytest.approx(MIB / 4, rel=0.25)


@pytest.mark.parametrize(
    ("name", "step", "advice"),
    [
        ("tensor_hooks", "Parameter._backward_hooks", "call remove() on its handle"),
        ("layer_records", "Linear.seen", "Remove entries from `Linear.seen`"),
    ],
)
def test_advice_is_about_what_a_layer_keeps_and_not_the_models_layers(python, name, step, advice):
    finding = only_finding(python("python/pool_leaks", name), KIND, "leak")
    assert_leak(finding, 15)
    assert finding["holder"]["site"]["line"] == line_of("python/pool_leaks", name)
    assert step in finding["kept_by"]
    assert advice in finding["advice"][0]


@pytest.mark.long
def test_queue_that_falls_behind_is_said_to(python):
    finding = python("python/pool_leaks", "backlog").report["findings"][0]
    assert (finding["kind"], finding["verdict"]) == (KIND, "undecided")
    assert "reader falls behind" in finding["reason"]
    assert path_of(finding) == "backlog() local waiting -> deque[]"


def test_leak_in_a_thread_without_the_users_code_leaves_out_cublass_workspace(python):
    finding = only_finding(python("python/pool_leaks", "futures_kept"), KIND, "leak")
    assert_leak(finding, 15)
    assert path_of(finding) == "futures_kept() local futures -> list[] -> Future._result"


def test_leak_in_several_threads_leaves_out_the_workspace_of_each(python):
    finding = only_finding(python("python/pool_leaks", "several_threads"), KIND, "leak")
    assert_leak(finding, 60)
    assert path_of(finding).endswith("answers -> list[]")


@pytest.mark.long
def test_graph_that_only_another_modules_variable_keeps(python):
    finding = only_finding(python("python/pool_leaks", "graph_in_a_module"), KIND, "leak")
    assert path_of(finding) == f"collections.total -> {GRAPH}"


def test_healthy_jobs_pass_in_a_few_lines_and_pytorchs_own_tools_see_no_change(
    python, frameworks, on_gpu
):
    traced = python("python/pool_leaks", *HEALTHY)
    assert_passes(traced)
    assert len(gpuleak("report", traced.path).stdout.splitlines()) <= 7
    environment = {**os.environ, **frameworks.environment}
    environment = environment if on_gpu else standin_environment(environment)
    command = [frameworks.python, SOURCES / "python/pool_leaks.py", "healthy_profiled"]
    bare = subprocess.check_output(command, env=environment, text=True)
    assert re.fullmatch(r"live [1-9]\d+\nhistory [1-9]\d+\nprofile [1-9]\d+\n", bare)
    if frameworks.torch_release < (2, 2):
        # Its profiler's sum differs from run to run, also without gpuleak.
        bare = bare.partition("profile")[0]
    assert bare in traced.done.stdout


@pytest.mark.parametrize("scenes", ["gradients detach replace hooks backward run_engine", "arrays"])
def test_walk_survives_tensors_and_graphs_being_taken_apart(frameworks, scenes):
    command = [frameworks.python, SOURCES / "hazards/torn_tensors.py", *scenes.split()]
    environment = {**os.environ, **frameworks.environment, "PYTHONPATH": str(SOURCES.parents[1])}
    output = subprocess.check_output(command, env=standin_environment(environment), text=True)
    assert output == "{(b'global last',)}\n"


@pytest.fixture
def driver_api(frameworks, on_gpu):
    if frameworks.torch_release == (2, 7) and not on_gpu:
        pytest.skip("here this release asks for cuStreamWriteValue32, which the stand-in lacks")


def test_live_bytes_are_pytorchs_own_count_with_expandable_segments(python, driver_api):
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    traced = python("python/pool_leaks", "slices_kept", **settings)
    assert_leak(only_finding(traced, KIND, "leak"), 15)
    (total,) = (e for e in read_trace(traced.path).nodes[0].holdings if e.kind == "pool-total")
    assert f"live {total.peak_bytes}\n" == traced.done.stdout


@pytest.mark.long
def test_without_pools_the_leak_has_the_id_that_it_keeps_as_an_earlier_one(python):
    arguments = ("workloads/pool_cases", "running-average")
    unseen = python(*arguments, GPULEAK_NO_POOLS="1")
    earlier = only_finding(unseen, "allocation-pile-up", "leak")
    assert (unseen.report["unseen_pools"], earlier["kept_by"]) == (("PyTorch",), None)
    unseen.path.unlink()
    finding = only_finding(python(*arguments), KIND, "leak")
    assert path_of(finding) == f"running_average() local average -> {GRAPH}"
    assert earlier["id"] in finding["legacy_ids"]


def test_running_out_of_memory_tells_fragments_from_a_leak(python, driver_api):
    findings = python("python/pool_leaks", "fragmented", "until_full").report["findings"]
    by_kind = {each["kind"]: each for each in findings if each["verdict"] == "leak"}
    pool = by_kind["pool-fragmentation"]["failed_allocation"]["pool"]
    assert (pool["live_bytes"], pool["reserved_bytes"]) == (12 * MIB, 192 * MIB)
    assert pool["pinned"][0]["site"]["line"] == line_of("python/pool_leaks", "fragmented")
    assert path_of(by_kind[KIND]) == "until_full() local history -> list[]"
    assert by_kind[KIND]["failed_allocation"]["size_bytes"] == 4 * MIB


def test_batch_that_is_too_large_is_no_leak_but_a_loop_of_only_the_model_is(python, driver_api):
    report = python("python/pool_leaks", "batch_too_large", "only_the_model").report
    (finding,) = (each for each in report["findings"] if each["verdict"] == "leak")
    assert finding["holder"]["site"]["line"] == line_of("python/pool_leaks", "only_the_model")
    (failed,) = (each for each in report["failed_allocations"] if each["pool"])
    largest = failed["pool"]["live"][0]
    assert largest["site"]["line"] == line_of("python/pool_leaks", "batch_too_large")


@pytest.mark.parametrize(
    "name",
    [
        *("after_forward", "checkpointed", "too_large_to_load"),
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("in_one_line", "after_backward", "in_backward", "after_own_loading")
        ),
    ],
)
def test_job_that_fails_early_has_no_leak(python, name):
    traced = python("python/fails_early", name, status=1)
    assert traced.done.stdout == "ZeroDivisionError\n"
    assert "leak" not in [each["verdict"] for each in traced.report["findings"]]


def test_models_that_pile_up_until_memory_runs_out_do_not_pass_for_weights(python):
    finding = python("python/pool_leaks", "models_until_full").report["findings"][0]
    assert finding["verdict"] in ("leak", "undecided")
    assert path_of(finding).startswith("global METER -> Meter.seen -> list[]")


def test_job_that_is_stopped_after_loading_has_no_leak(python):
    report = python("python/fails_early", "stopped", status=-signal.SIGTERM).report
    assert "leak" not in [each["verdict"] for each in report["findings"]]


@pytest.mark.parametrize(
    ("name", "memory", "variable"),
    [
        pytest.param("under-the-reserve", "device", "results", marks=pytest.mark.long),
        ("pinned-copies", "host", "copies"),
    ],
)
def test_leak_that_the_device_does_not_show(python, name, memory, variable):
    traced = python("workloads/pool_cases", name)
    finding = only_finding(traced, KIND, "leak")
    assert (finding["memory"], finding["bytes"]) == (memory, 600 * MIB)
    assert finding["kept_by"][0].endswith(f"local {variable}")
    assert "pool-fragmentation" not in [each["kind"] for each in traced.report["findings"]]


@pytest.mark.parametrize(
    ("setting", "block_mib"), [("", 4), ("pinned_max_round_threshold_mb:1", 3)]
)
def test_pinned_blocks_are_as_large_as_pytorch_makes_them(python, frameworks, setting, block_mib):
    if setting and frameworks.torch_release < (2, 14):
        pytest.skip("this release may lack the setting")
    traced = python("python/pool_leaks", "pinned_batches", PYTORCH_CUDA_ALLOC_CONF=setting)
    finding = only_finding(traced, KIND, "leak")
    assert (finding["memory"], finding["bytes"]) == ("host", 60 * block_mib * MIB)
    assert finding["holder"]["site"]["line"] == line_of("python/pool_leaks", "pinned_batches")
    assert path_of(finding) == "pinned_batches() local copies -> list[]"


@pytest.mark.long
def test_ever_longer_inputs_are_a_growing_peak_beside_fragments(python):
    findings = python("workloads/pool_cases", "ever-longer-inputs").report["findings"]
    fragments, peak = sorted(findings, key=lambda each: each["verdict"])
    assert (peak["kind"], peak["verdict"]) == ("growing-peak", "undecided")
    assert (fragments["kind"], fragments["verdict"]) == ("pool-fragmentation", "bounded")
    assert fragments["remedies"][0]["value"] == "expandable_segments:True"


@pytest.mark.long
@pytest.mark.parametrize("name", TRAINERS)
def test_leak_under_a_training_library(python, frameworks, on_gpu, name):
    frameworks.require(*NEEDS.get(name, ()))
    findings = python("python/pool_trainers", name, "leak").report["findings"]
    finding, *others = (each for each in findings if each["verdict"] != "bounded")
    # Each graph that is kept is a leak too, and the stand-in's runtime makes none.
    graphs = [("executable-graph-pile-up", 60)] * (name == "graphs" and on_gpu)
    assert [(each["kind"], each["count"]) for each in others] == graphs
    assert_leak(finding, TRAINERS[name][0])
    assert finding["holder"]["site"]["line"] == line_of("python/pool_trainers", name)
    assert TRAINERS[name][1] in path_of(finding)


@pytest.mark.long
@pytest.mark.parametrize("name", TRAINERS)
def test_healthy_job_under_a_training_library(python, frameworks, name):
    frameworks.require(*NEEDS.get(name, ()))
    assert_passes(python("python/pool_trainers", name))


@pytest.mark.long
def test_cache_of_one_generation_is_not_accused(python, frameworks):
    frameworks.require("transformers")
    report = python("python/pool_trainers", "one_generation").report
    assert (report["verdict"], report["findings"][0]["kind"]) == ("undecided", "growing-peak")


@pytest.fixture
def job(python, on_gpu):
    if not on_gpu:
        pytest.skip("the stand-in runs no kernels")
    return functools.partial(python, "python/pool_jobs")


@pytest.mark.parametrize("name", JOBS)
def test_leak_in_a_whole_job(job, name):
    finding, (size_mib, path) = only_finding(job(name, "leak"), KIND, "leak"), JOBS[name]
    assert finding["holder"]["site"]["line"] == line_of("python/pool_jobs", name)
    assert path_of(finding).startswith(path)
    if size_mib:
        assert_leak(finding, size_mib)


@pytest.mark.parametrize("name", JOBS)
def test_healthy_whole_job(job, name):
    assert_passes(job(name))


def test_async_back_end_has_its_keeper_too(job):
    settings = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}
    (finding,) = (
        each
        for each in job("resnet", "leak", **settings).report["findings"]
        if each["verdict"] != "bounded"
    )
    assert (finding["verdict"], finding["count"]) == ("leak", 120)
    assert path_of(finding) == JOBS["resnet"][1]
    assert_passes(job("resnet", **settings))


def test_jax_history(python, on_gpu):
    if not on_gpu:
        pytest.skip("it prints a figure that JAX has only on a GPU")
    finding = only_finding(python("workloads/pool_cases", "jax-history"), KIND, "leak")
    assert_leak(finding, 604)
    assert finding["kept_by"][0].endswith("local history")


@pytest.mark.parametrize(
    ("name", "path"),
    [("cupy", "cupy() local frames -> dict[]"), ("jax", "jax() local history -> list[]")],
)
def test_arrays(python, frameworks, name, path):
    frameworks.require(name)
    finding = only_finding(python("python/pool_arrays", name, "leak"), KIND, "leak")
    # A poll may miss JAX's last arrays.
    assert (60 if name == "cupy" else 20) <= finding["bytes"] / MIB <= 60
    assert finding["holder"]["site"]["line"] == line_of("python/pool_arrays", name)
    assert (path_of(finding), finding["contents"]) == (path, "float32[512, 512]")
    assert finding["bytes_per_iteration"] == (None if name == "jax" else pytest.approx(MIB, 0.1))
    assert_passes(python("python/pool_arrays", name))


@pytest.mark.parametrize(
    ("case", "size_mib"),
    [("shards whole", 60), ("shards pieces", 90), ("constants", 60), ("results weights", 60)],
)
def test_jaxs_memory_counts_once_however_many_arrays_have_it(python, frameworks, case, size_mib):
    frameworks.require("jax")
    traced = python("python/pool_arrays", *f"jax_{case}".split())
    holdings = read_trace(traced.path).nodes[0].holdings
    peak_bytes = sum(each.peak_bytes for each in holdings if each.kind == "pool-total")
    assert peak_bytes == pytest.approx(size_mib * MIB, rel=0.15)


def test_small_leak_keeps_its_path_beside_large_results_of_the_same_call(python, frameworks):
    frameworks.require("jax")
    finding = python("python/pool_arrays", "jax_results", "loss").report["findings"][0]
    assert path_of(finding) == "jax_results() local kept -> list[]"


@pytest.mark.long
def test_gradients_from_the_same_line_are_no_part_of_a_steps_growth(python):
    finding = only_finding(python("python/pool_leaks", "in_one_line"), KIND, "leak")
    assert finding["bytes_per_iteration"] == pytest.approx(512, rel=0.15)


@pytest.mark.parametrize("name", ["rmm", "rmm_for_cupy", "rmm_for_pytorch"])
def test_rmms_pool(python, frameworks, name):
    frameworks.require("rmm")
    traced = python("python/pool_arrays", name, "leak")
    finding = only_finding(traced, KIND, "leak")
    assert (finding["holder"]["library"], finding["bytes"]) == ("RMM", 60 * MIB)
    assert finding["holder"]["site"]["line"] == line_of("python/pool_arrays", name)
    assert path_of(finding).startswith("with_rmm() local frames -> dict[]")
    (total,) = (e for e in read_trace(traced.path).nodes[0].holdings if e.kind == "pool-total")
    assert (f"peak {total.peak_bytes}\n", traced.report["unseen_pools"]) == (traced.done.stdout, ())
    traced.path.unlink()
    assert_passes(python("python/pool_arrays", name))


def test_rmms_pool_running_out(python, frameworks):
    frameworks.require("rmm")
    finding = only_finding(python("python/pool_arrays", "rmm_until_full", "leak"), KIND, "leak")
    failed = finding["failed_allocation"]
    assert (failed["size_bytes"], failed["pool"]["live_bytes"]) == (4 * MIB, 45 * MIB)


def test_consumers_path_explains_the_producers_parked_blocks(python):
    finding = only_finding(
        python("workloads/torch_share", "consumer-keeps"), "export-still-mapped", "leak"
    )
    assert re.fullmatch(r"\w+\(\) local \w+ -> list\[\]", path_of(finding))


def test_tracer_that_is_preloaded_before_the_hook_sees_each_block_once(frameworks, programs, trace):
    tracer = programs.library("hazards/pool_interposer", link_driver=False)
    script = "import torch; kept = [torch.empty(1, device='cuda') for _ in range(7)]"
    preload = f'LD_PRELOAD="{tracer}:$LD_PRELOAD" exec "$@"'
    environment = {**os.environ, **frameworks.environment}
    traced = trace("sh", "-c", preload, "sh", frameworks.python, "-c", script, env=environment)
    (total,) = (e for e in read_trace(traced.path).nodes[0].holdings if e.kind == "pool-total")
    assert (traced.done.stdout, total.peak_bytes) == ("blocks 7\n", 7 * 512)
