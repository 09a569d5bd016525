"""What gpuleak.load promises."""

import msgspec
import pytest
from support.commands import report_of
from support.recorded import RECORDED

from gpuleak import load


@pytest.mark.parametrize("name", ["format-1.json", "openmpi4-killed.json.gz"])
def test_every_field_of_the_json_report_is_an_attribute(name):
    diagnosis, report = load(RECORDED / name), report_of(RECORDED / name)
    for finding in report["findings"]:
        finding["size_bytes"] = finding.pop("bytes")
    assert {field: msgspec.to_builtins(getattr(diagnosis, field)) for field in report} == {
        **report,
        "findings": tuple(report["findings"]),
    }
    assert diagnosis.complete == (not report["gaps"])
