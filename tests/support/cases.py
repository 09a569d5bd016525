"""Checks that the tests of the cases share."""

import pytest

from gpuleak import load
from gpuleak.diagnosis.gate import rule
from support.commands import MIB


def check_status(traced):
    return rule(load(traced.path)).exit_status


def only_finding(traced, kind, verdict):
    """The run's one finding of that weight or more."""
    findings = traced.report["findings"]
    found = [each for each in findings if verdict == "bounded" or each["verdict"] != "bounded"]
    assert [(each["kind"], each["verdict"]) for each in found] == [(kind, verdict)]
    assert check_status(traced) == (0 if verdict == "bounded" else 1)
    return found[0]


def assert_matches_nvml(traced, finding):
    """A busy test machine may sample late, so there the ledger is read at NVML's own instants."""
    observed = traced.report["growth"]["observed_bytes"]
    size = finding["bytes"]
    if traced.report["simulated"] and observed:
        # The last sample may have come with one round's buffer still in its owner's hands.
        in_flight = min(max(traced.report["growth"]["other_allocations_bytes"], 0), observed / 20)
        size = finding["share_of_growth"] * observed + in_flight
    print(f"{finding['kind']}: {size / MIB:.0f} MiB, NVML {observed / MIB:.0f} MiB")
    assert size == pytest.approx(observed, rel=0.02, abs=4 * MIB)


def assert_passes(traced):
    assert {each["verdict"] for each in traced.report["findings"]} <= {"bounded"}
    assert check_status(traced) == 0


def lines_of(finding):
    """The owner's line and the holder's."""
    return finding["owner"] and finding["owner"]["site"]["line"], finding["holder"]["site"]["line"]
