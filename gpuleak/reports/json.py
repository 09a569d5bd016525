"""The report for scripts. Fields may be added, and are never renamed or removed."""

import json
from typing import Any, TextIO

import msgspec

from gpuleak.diagnosis.model import Diagnosis

_DERIVED = ("schema_version", "verdict", "complete")


def as_plain_data(diagnosis: Diagnosis) -> dict[str, Any]:
    report: dict[str, Any] = msgspec.to_builtins(diagnosis)
    report["findings"] = [
        {"bytes" if name == "size_bytes" else name: value for name, value in finding.items()}
        for finding in report["findings"]
    ]
    return {name: getattr(diagnosis, name) for name in _DERIVED} | report


def write_json(diagnosis: Diagnosis, file: TextIO) -> None:
    # ASCII only, so that nothing in it can steer a terminal.
    file.write(json.dumps(as_plain_data(diagnosis), indent=2).replace("\x7f", "\\u007f") + "\n")
