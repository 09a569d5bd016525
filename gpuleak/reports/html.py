"""One page that works offline. Its script puts every text from the trace in as text."""

import base64
import hashlib
import importlib.util
import json
import shlex
from pathlib import Path
from typing import TextIO

from gpuleak.diagnosis.model import DeviceReport, Diagnosis, Finding, Party, ProcessName
from gpuleak.errors import GpuleakError
from gpuleak.reports import wording
from gpuleak.units import inert

_PAGE = Path(__file__).with_name("page")
_MOST_DEVICES = 64


def _chart_library() -> str:
    """Read as a file: importing plotly would take longer than the whole report."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise GpuleakError("The HTML report needs plotly. Run `pip install plotly`.")
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_text("utf-8")


def _stack(title: str, party: Party | None) -> list[dict[str, object]]:
    if party is None or not party.stack:
        return []
    frames = [
        {
            "text": inert(wording.stack_line(each)),
            "source": inert(each.source or ""),
            "own": each == party.site,
        }
        for each in party.stack
    ]
    return [{"title": title, "frames": frames}]


def _number(name: ProcessName) -> int:
    return name.pid if name.rank is None else name.rank


def _finding(finding: Finding) -> dict[str, object]:
    rows = [*wording.facts(finding), ("Why", finding.reason)]
    rows += (("Fix", f"{each.setting}  ({wording.remedy(each)})") for each in finding.remedies)
    rows += (("Next", advice) for advice in finding.advice)
    return {
        "id": finding.id,
        "verdict": finding.verdict,
        "headline": inert(wording.headline(finding)),
        "rows": [(label, inert(text)) for label, text in rows],
        "stacks": _stack("Holder's stack", finding.holder) + _stack("Owner's stack", finding.owner),
        "links": [
            (_number(each.holder), _number(each.owner), each.size_bytes) for each in finding.links
        ],
    }


def _device(device: DeviceReport) -> dict[str, object]:
    return {
        "name": inert(f"{device.host} {device.name} {device.uuid[:12]}"),
        "growth": wording.growth(device.growth),
        "correlation": device.correlation,
        "points": [(each.time_s, each.used_bytes, each.held_bytes) for each in device.timeline],
        "causes": device.bytes_by_finding,
    }


def _content(diagnosis: Diagnosis) -> dict[str, object]:
    devices = sorted(diagnosis.devices, key=lambda each: -(each.growth.observed_bytes or 0))
    notices = [f"Simulated. {wording.SIMULATED}"] * diagnosis.simulated
    notices += [f"NVML: {wording.process_growth(each)}" for each in diagnosis.process_growth]
    notices += [f"Not seen: {gap}" for gap in diagnosis.gaps] + list(diagnosis.notes)
    notices += [f"Only {diagnosis.selection}."] * bool(diagnosis.selection)
    if len(devices) > _MOST_DEVICES:
        notices.append(
            f"The timeline has the {_MOST_DEVICES} of {len(devices)} devices that grew most."
        )
    top = diagnosis.failing[:1]
    verdict = wording.all_clear(diagnosis) or (top[0].verdict, wording.headline(top[0]))
    setup = [("Command", shlex.join(diagnosis.command)), ("Run", wording.run_summary(diagnosis))]
    setup += [
        ("Growth", wording.growth(diagnosis.growth)),
        *diagnosis.versions.items(),
        *diagnosis.settings.items(),
    ]
    links = (link for finding in diagnosis.findings for link in finding.links)
    return {
        "verdict": [verdict[0].lower(), inert(verdict[1])],
        "notices": list(map(inert, notices)),
        "findings": list(map(_finding, diagnosis.findings)),
        "devices": [_device(each) for each in devices[:_MOST_DEVICES] if each.timeline],
        "unit": "pid" if any(link.holder.rank is None for link in links) else "rank",
        "setup": [(inert(name), inert(value)) for name, value in setup],
    }


def write_html(diagnosis: Diagnosis, file: TextIO) -> None:
    scripts = [
        _chart_library().replace("</script", "<\\/script"),
        (_PAGE / "report.js").read_text("utf-8"),
    ]
    digests = (
        base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts
    )
    head, _, tail = (_PAGE / "report.html").read_text("utf-8").partition("<!-- scripts -->")
    head = head.replace("SCRIPT_HASHES", " ".join(f"'sha256-{digest}'" for digest in digests))
    data = json.dumps(_content(diagnosis)).replace("<", "\\u003c")
    file.write(head.replace("/* style */", (_PAGE / "report.css").read_text("utf-8")))
    file.write(f'<script id="data" type="application/json">{data}</script>\n')
    file.writelines(f"<script>{script}</script>\n" for script in scripts)
    file.write(tail)
