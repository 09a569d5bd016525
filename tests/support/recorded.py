"""Traces from a real GPU that are kept in tests/traces."""

import gzip
import json
import re
from pathlib import Path

import msgspec

from gpuleak.trace.reader import read_trace

TESTS = Path(__file__).parents[1]
RECORDED = TESTS / "traces"
HOSTILE = (
    "=1+1 <img src=x onerror=alert`1`></script> [red]\x1b[2J ``` | [a](http://b)\n"
    "::stop-commands::x ##[group]"
)


def anonymous(text):
    text = text.replace(str(TESTS), "/src/tests")
    return re.sub(r'/[^"\t\n]*/pytest-\d+/(popen-gw\d+/)?\w+', "/build", text)


def keep_anonymous(path, destination):
    """Copies a trace without what identifies the machine or its folders."""
    trace = msgspec.to_builtins(read_trace(path))
    for node in trace["nodes"]:
        node.update(host="gpu-node", boot_id="")
        for number, device in enumerate(node["devices"]):
            device["uuid"] = f"GPU-{number}"
    text = anonymous(msgspec.json.encode(trace).decode())
    destination.parent.mkdir(parents=True, exist_ok=True)
    destination.write_bytes(gzip.compress(text.encode(), mtime=0))


def edited_sample(edit):
    """A changed copy of the sample trace, in the current folder."""
    trace = json.loads((RECORDED / "format-1.json").read_text())
    edit(trace)
    path = Path(f"edited-{len(list(Path().glob('edited-*')))}.json")
    path.write_text(json.dumps(trace))
    return path


def hostile_sample():
    def edit(trace):
        trace["command"] = [HOSTILE]
        for frame in trace["frames"]:
            frame.update(function=HOSTILE, file=HOSTILE, source=HOSTILE)
        for node in trace["nodes"]:
            node.update(host=HOSTILE, gaps=[{"code": "x", "message": HOSTILE}])
            node["devices"][0]["name"] = HOSTILE
            mark = {
                "kind": "mark",
                "state": HOSTILE,
                "memory": "none",
                "counted": False,
                "holder": [0, 0],
            }
            levels = [[at, at, 0, at, 0, at] for at in range(len(node["moments_ns"]))]
            node["holdings"].append({**mark, "levels": levels, "peak_count": len(levels)})

    return edited_sample(edit)
