"""The result of `check` as GitHub Actions annotations."""

from collections.abc import Iterator

from gpuleak.diagnosis.gate.policy import GateResult
from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.presentation import failures_of
from gpuleak.system.units import escape_controls


def _data(text: str) -> str:
    return escape_controls(text).replace("%", "%25")


def _annotation(level: str, lines: list[str], **properties: object) -> str:
    escaped = {
        k: _data(str(v)).replace(":", "%3A").replace(",", "%2C") for k, v in properties.items()
    }
    head = ",".join(f"{name}={value}" for name, value in escaped.items())
    return f"::{level} {head}::{'%0A'.join(map(_data, lines))}"


def annotations(diagnosis: Diagnosis, gate_result: GateResult, workspace: str) -> Iterator[str]:
    """A line for each failing finding, overrun and doubt, and one for failed allocations.

    GitHub wants paths from the top of the repository, which is `workspace`.
    """
    title = "gpuleak" + " (simulated)" * diagnosis.simulated
    for finding in gate_result.failing:
        site = (finding.owner or finding.holder).site
        place: dict[str, object] = {}
        if site and site.file and site.line:
            place = {"file": site.file.removeprefix(f"{workspace.rstrip('/')}/"), "line": site.line}
        lines = [wording.headline(finding), *wording.details(finding)]
        yield _annotation("error", lines, **place, title=f"{title} {finding.verdict}")
    for problem in (*gate_result.overruns, *gate_result.doubts):
        yield _annotation("error", [problem], title=title)
    if failures := [each.text for each in failures_of(diagnosis)]:
        yield _annotation("warning", failures, title=f"{title} out of memory")
    for caveat in diagnosis.caveats:
        yield _annotation("notice", [caveat], title=title)
