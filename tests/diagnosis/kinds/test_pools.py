"""Blocks inside pools, and the walk to what keeps them, with no framework installed."""

import json
import os
import re
import sys

import pytest
from support.cases import assert_passes, only_finding
from support.commands import MIB, gpuleak
from support.programs import SOURCES, line_of

from gpuleak import get_include

KIND = "pool-block-pile-up"
PYTHONS = os.environ.get("GPULEAK_TEST_PYTHONS", sys.executable).split(":")
PUBLIC = f"-I{get_include()}"


def test_pool_that_reports_its_blocks_has_its_leak_found_under_its_reserve(programs, trace):
    traced = trace(programs.build("cases/own_pool", PUBLIC))
    finding = only_finding(traced, KIND, "leak")
    assert (finding["bytes"], finding["count"], finding["memory"]) == (160 * MIB, 40, "device")
    assert (finding["holder"]["library"], finding["kept_by"]) == ("Arena", None)
    lines = [each["line"] for each in finding["holder"]["stack"]]
    assert line_of("cases/own_pool", "result") in lines


def test_pool_whose_blocks_come_back_passes(programs, trace):
    assert_passes(trace(programs.build("cases/own_pool", PUBLIC), "healthy"))


@pytest.mark.parametrize(("error_bytes", "kind"), [(0, KIND), (512, "allocation-pile-up")])
def test_pool_is_believed_only_if_its_blocks_add_up_to_its_own_count(case, error_bytes, kind):
    assert only_finding(case("miscounted_pool", error_bytes), kind, "leak")["bytes"] == 160 * MIB


def test_rmms_pool_is_said_not_to_be_seen(programs, trace):
    traced = trace(programs.build("cases/own_pool", PUBLIC, output="librmm.so"), "healthy")
    assert traced.report["unseen_pools"] == ("RMM",)
    assert "did not see inside RMM's pool" in gpuleak("report", traced.path).stdout


@pytest.fixture
def walk(programs, trace):
    folder = programs.library("mocks/instant", output="_C.so", link_driver=False).parent

    def run(name, python=sys.executable, left=0):
        environment = {**os.environ, "PYTHONPATH": str(folder)}
        traced = trace(python, SOURCES / "python/pool_walk.py", name, env=environment)
        # Nothing was kept alive, none of its code was run, and Python's settings are as they were.
        assert traced.done.stdout == f"left {left} False 0.005\n"
        steps = only_finding(traced, KIND, "leak")["kept_by"]
        return traced, [re.sub(r"\[\d+\]", "[]", each) for each in steps]

    return run


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
def test_walk_reads_each_pythons_frames_and_records_no_value(walk, python):
    traced, steps = walk("generator", python)
    assert steps == ["generator() local collector", "collect() local kept", "dict[]"]
    assert "password" not in traced.path.read_text()


def test_walk_names_a_closures_variable_and_redaction_keeps_the_finding(walk):
    traced, steps = walk("closure")
    assert steps == ["closure() local keep", "<lambda>() closure variable kept", "list[]"]
    text = " ".join(gpuleak("report", traced.path).stdout.split())
    assert "Remove entries from `kept`" in text
    redacted = json.loads(gpuleak("report", traced.path, "--redact", "--format", "json").stdout)
    assert redacted["findings"][0]["bytes"] == 60 * MIB


def test_walk_asks_no_class_of_the_programs_anything(walk):
    assert walk("wary")[1] == ["wary() local kept", "Guarded[]"]


@pytest.mark.slow
@pytest.mark.parametrize("python", PYTHONS, ids=lambda each: each.split("/")[-3])
@pytest.mark.parametrize("name", ["garbage", "deep_garbage"])
def test_walk_names_the_cycle_in_garbage_and_leaves_it_to_the_collector(walk, name, python):
    path = ["a reference cycle", "Node.me", "Node.buffer", *["list[]"] * (name == "deep_garbage")]
    assert walk(name, python, left=60)[1] == path
