"""The report for scripts. Fields may be added, and are never renamed or removed."""

import json
from typing import Any, TextIO

import msgspec

from gpuleak.diagnosis.model import Diagnosis

SCHEMA_VERSION = 1


def as_plain_data(diagnosis: Diagnosis) -> dict[str, Any]:
    report = msgspec.to_builtins(diagnosis)
    report["findings"] = [
        {"bytes" if name == "size_bytes" else name: value for name, value in finding.items()}
        for finding in report["findings"]
    ]
    head = {"verdict": diagnosis.verdict, "complete": not diagnosis.gaps}
    return {"schema_version": SCHEMA_VERSION, **head, **report}


def write_json(diagnosis: Diagnosis, file: TextIO) -> None:
    # ASCII only, so that nothing in it can steer a terminal.
    file.write(json.dumps(as_plain_data(diagnosis), indent=2).replace("\x7f", "\\u007f") + "\n")
