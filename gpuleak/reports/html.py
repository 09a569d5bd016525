"""One page that works offline. Its script puts every text from the trace in as text."""

import base64
import hashlib
import importlib.util
import json
from pathlib import Path
from typing import TextIO

import msgspec

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.errors import GpuleakError
from gpuleak.reports.plot import make_plot
from gpuleak.reports.presentation import present
from gpuleak.system.units import escape_controls

_PAGE = Path(__file__).with_name("page")
_MOST_DEVICES = 64


def _chart_library() -> str:
    """The text of plotly.js, read as a file: importing plotly takes longer than the report."""
    spec = importlib.util.find_spec("plotly")
    if spec is None or spec.origin is None:
        raise GpuleakError("The HTML report needs plotly. Run `pip install plotly`.")
    return (Path(spec.origin).parent / "package_data/plotly.min.js").read_text("utf-8")


def _escape_all(value: object) -> object:
    if isinstance(value, dict):
        return {name: _escape_all(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_escape_all, value))
    return escape_controls(value) if isinstance(value, str) else value


def _content(diagnosis: Diagnosis) -> object:
    shown = present(diagnosis)
    sampled = [each for each in shown.devices if each.report.timeline]
    plots = [make_plot(shown, each) for each in sampled[:_MOST_DEVICES]]
    notes = shown.notes
    if len(sampled) > len(plots):
        note = f"The timeline has the {len(plots)} of {len(sampled)} devices that grew most."
        notes += (("Note", note),)
    without_timelines = msgspec.structs.replace(shown, devices=(), notes=notes)
    return _escape_all(msgspec.to_builtins({"report": without_timelines, "plots": plots}))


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
