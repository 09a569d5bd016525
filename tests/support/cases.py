"""Checks that the tests of the cases share."""

import pytest

from gpuleak import load
from gpuleak.diagnosis.gate.policy import evaluate
from support.commands import MIB


def check_status(traced):
    return evaluate(load(traced.path)).exit_status


def only_finding(traced, kind, verdict):
    """The run's one finding of that weight or more."""
    findings = traced.report["findings"]
    found = [each for each in findings if verdict == "bounded" or each["verdict"] != "bounded"]
    assert [(each["kind"], each["verdict"]) for each in found] == [(kind, verdict)]
    assert check_status(traced) == (0 if verdict == "bounded" else 1)
    return found[0]


def assert_matches_nvml(traced, finding):
    """If NVML's peak caught another buffer in flight, the finding's own peak is the one to use."""
    observed, size = traced.report["growth"]["observed_bytes"], finding["bytes"]
    is_simulated = traced.report["simulated"]
    # A busy test machine may sample late, so there the ledger is read at NVML's own instants.
    if is_simulated and observed:
        size = finding["share_of_growth"] * observed
    device = traced.report["devices"][0]
    held = device["bytes_by_finding"].get(finding["id"])
    if held and (device["growth"]["other_allocations_bytes"] or 0) > 4 * MIB:
        used = [point[1] - device["timeline"][0][1] for point in device["timeline"]]
        observed = min(each for each, at in zip(used, held, strict=True) if at == max(held))
        size = max(held) - held[0] if is_simulated else size
    print(f"{finding['kind']}: {size / MIB:.0f} MiB, NVML {observed / MIB:.0f} MiB")
    assert size == pytest.approx(observed, rel=0.02, abs=4 * MIB)


def assert_passes(traced):
    findings = traced.report["findings"]
    assert not [(e["kind"], e["bytes"], e["reason"]) for e in findings if e["verdict"] != "bounded"]
    assert check_status(traced) == 0


def lines_of(finding):
    """The owner's line and the holder's."""
    return finding["owner"] and finding["owner"]["site"]["line"], finding["holder"]["site"]["line"]


def also_on(*vendors):
    """Marks a test or a parameter. Those that are not named have no counterpart of the case."""
    return pytest.mark.also_on(*vendors)


on_every_vendor = also_on("amd", "intel")


def only_on(value, *vendors):
    """A parameter that has a counterpart on NVIDIA and on these alone."""
    return pytest.param(value, marks=also_on(*vendors))
