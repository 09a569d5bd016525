"""The result of `check` as JUnit XML: a test case for each finding, the budgets and the run."""

from xml.etree import ElementTree

from gpuleak.diagnosis.gate.policy import GateResult
from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.headline import run_headline
from gpuleak.reports.presentation import failures_of
from gpuleak.system.units import escape_controls


def junit_xml(diagnosis: Diagnosis, gate_result: GateResult) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="gpuleak" + " (simulated)" * diagnosis.simulated
    )

    def add(name: str, outcome: str | None, message: str, lines: list[str]) -> None:
        case = ElementTree.SubElement(
            suite, "testcase", classname="gpuleak", name=escape_controls(name)
        )
        if outcome:
            ElementTree.SubElement(
                case, outcome, message=escape_controls(message)
            ).text = "\n".join(map(escape_controls, lines))

    for finding in diagnosis.findings:
        excuse = gate_result.excused.get(finding.id)
        outcome = "failure" if finding in gate_result.failing else "skipped" if excuse else None
        add(
            f"{finding.kind} {finding.id}",
            outcome,
            excuse or wording.headline(finding),
            wording.details(finding),
        )
    add("budgets", "failure" if gate_result.overruns else None, "; ".join(gate_result.overruns), [])
    add(
        "the run was seen in full",
        "error" if gate_result.doubts else None,
        "; ".join(gate_result.doubts),
        [],
    )
    suite.set("tests", str(len(suite)))
    headline = run_headline(diagnosis)
    lines = [f"{headline.tag}  {headline.in_one_line}"]
    lines += (f"Failed: {each.text}" for each in failures_of(diagnosis))
    lines += diagnosis.caveats
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(escape_controls, lines))
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    content: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return content + b"\n"
