"""A ruling as JUnit XML: a test case for each finding, and one for the run as a whole."""

from xml.etree import ElementTree

from gpuleak.diagnosis.gate.policy import Ruling
from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports import wording
from gpuleak.reports.headline import run_headline
from gpuleak.reports.presentation import failures_of
from gpuleak.system.units import inert


def junit_xml(diagnosis: Diagnosis, ruling: Ruling) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="gpuleak" + " (simulated)" * diagnosis.simulated
    )

    def add(name: str, outcome: str | None, message: str, lines: list[str]) -> None:
        case = ElementTree.SubElement(suite, "testcase", classname="gpuleak", name=inert(name))
        if outcome:
            ElementTree.SubElement(case, outcome, message=inert(message)).text = "\n".join(
                map(inert, lines)
            )

    for finding in diagnosis.findings:
        excuse = ruling.excused.get(finding.id)
        outcome = "failure" if finding in ruling.failing else "skipped" if excuse else None
        add(
            f"{finding.kind} {finding.id}",
            outcome,
            excuse or wording.headline(finding),
            wording.details(finding),
        )
    add("budgets", "failure" if ruling.overruns else None, "; ".join(ruling.overruns), [])
    add(
        "the run was seen in full", "error" if ruling.doubts else None, "; ".join(ruling.doubts), []
    )
    suite.set("tests", str(len(suite)))
    headline = run_headline(diagnosis)
    lines = [f"{headline.tag}  {headline.in_one_line}"]
    lines += (f"Failed: {each.text}" for each in failures_of(diagnosis))
    ElementTree.SubElement(suite, "system-out").text = "\n".join(map(inert, lines))
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(root)
    content: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return content + b"\n"
