"""The formats of `gpuleak report` other than text."""

from collections.abc import Callable
from typing import TextIO

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.reports.csv import write_csv
from gpuleak.reports.html import write_html
from gpuleak.reports.json import write_json
from gpuleak.reports.markdown import write_markdown
from gpuleak.reports.perfetto import write_perfetto

WRITERS: dict[str, Callable[[Diagnosis, TextIO], None]] = {
    "json": write_json,
    "html": write_html,
    "markdown": write_markdown,
    "csv": write_csv,
    "perfetto": write_perfetto,
}
