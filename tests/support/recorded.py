"""Traces from a real GPU that are kept in tests/traces."""

import gzip
import re
from pathlib import Path

import msgspec

from gpuleak.trace.reader import read_trace

TESTS = Path(__file__).parents[1]
RECORDED = TESTS / "traces"


def keep_anonymous(path, destination):
    """Copies a trace without what identifies the machine or its folders."""
    trace = msgspec.to_builtins(read_trace(path))
    for node in trace["nodes"]:
        node.update(host="gpu-node", boot_id="")
        for number, device in enumerate(node["devices"]):
            device["uuid"] = f"GPU-{number}"
    text = msgspec.json.encode(trace).decode().replace(str(TESTS), "/src/tests")
    text = re.sub(r'/[^"]*/pytest-\d+/(popen-gw\d+/)?\w+', "/build", text)
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(gzip.compress(text.encode(), mtime=0))
