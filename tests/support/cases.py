"""Checks that the tests of the cases share."""

import pytest
from support.commands import MIB, gpuleak


def only_finding(traced, kind, verdict):
    """The run's one finding of that weight or more."""
    findings = traced.report["findings"]
    found = [each for each in findings if verdict == "bounded" or each["verdict"] != "bounded"]
    assert [(each["kind"], each["verdict"]) for each in found] == [(kind, verdict)]
    assert gpuleak("check", traced.path).returncode == (0 if verdict == "bounded" else 1)
    return found[0]


def assert_matches_nvml(traced, finding):
    observed = traced.report["growth"]["observed_bytes"]
    print(f"{finding['kind']}: {finding['bytes'] / MIB:.0f} MiB, NVML {observed / MIB:.0f} MiB")
    assert finding["bytes"] == pytest.approx(observed, rel=0.02, abs=4 * MIB)


def assert_passes(traced):
    assert {each["verdict"] for each in traced.report["findings"]} <= {"bounded"}
    assert gpuleak("check", traced.path).returncode == 0
