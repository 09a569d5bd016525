"""Leaks behind one helper: their names, their ids, and what excuses them."""

from pathlib import Path

import pytest
from support.commands import MIB, gpuleak
from support.recorded import RECORDED

from gpuleak import load

RELEASED = RECORDED / "format-1-two-callers.json"
"""`two_callers log sample`, as release 0.2.1 traced it."""
RELEASED_ID = "97038f6d98d3"
"""What that release called its one finding."""


@pytest.fixture
def leaking(case):
    return lambda *callers: case("two_callers", *callers).path.rename(f"{'-'.join(callers)}.json")


def status(*arguments):
    return gpuleak("check", *arguments).returncode


def test_each_leak_is_named_at_its_own_caller(leaking):
    findings = load(leaking("log", "sample")).findings
    assert [(each.holder.site.function, each.size_bytes) for each in findings] == [
        ("keep_sample", 40 * 8 * MIB),
        ("keep_log", 40 * 4 * MIB),
    ]
    assert len({each.id for each in findings}) == 2
    assert {each.legacy_ids for each in findings} == {(RELEASED_ID,)}


def test_generated_suppression_and_baseline_cover_only_their_own_path(leaking):
    sample, log, both = leaking("sample"), leaking("log"), leaking("log", "sample")
    assert status(sample, "--generate-suppressions", "supp") == 1
    for excuse in (("--suppressions", "supp"), ("--baseline", sample)):
        assert [status(each, *excuse) for each in (sample, log, both)] == [0, 1, 1]


def test_suppressions_and_baselines_of_the_last_release_excuse_what_they_did(leaking):
    both = leaking("log", "sample")
    for pattern in (f"^{RELEASED_ID}$", "^allocate$"):
        Path("supp").write_text(f"leak:{pattern}\n")
        assert [status(each, "--suppressions", "supp") for each in (both, RELEASED)] == [0, 0]
    assert status(both, "--baseline", RELEASED) == 0
    assert status(leaking("log", "sample", "sample"), "--baseline", RELEASED) == 1
