"""Reading traces: every way of saving one, every way of not being one."""

import codecs
import gzip
import io
import json
import random
from pathlib import Path

import pytest
from support.commands import MIB, gpuleak, report_of
from support.recorded import RECORDED

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.errors import GpuleakError
from gpuleak.reports.json import write_json
from gpuleak.reports.text import write_text
from gpuleak.trace.model import VERSION
from gpuleak.trace.reader import decode_trace

SAMPLE = RECORDED / "format-1.json"
CONTENT = SAMPLE.read_bytes()
INDENTED = json.dumps(json.loads(CONTENT), indent=2, sort_keys=True)


def changed(**fields):
    return json.dumps({**json.loads(CONTENT), **fields}).encode()


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_format_version_opens_whole(version):
    (finding,) = report_of(RECORDED / f"format-{version}.json")["findings"]
    assert (finding["verdict"], finding["bytes"], finding["count"]) == ("leak", 320 * MIB, 40)
    assert (finding["holder"]["site"]["function"], finding["owner"]["site"]["line"]) == (
        "import",
        25,
    )
    assert finding["id"] == "91cb194b3fec"


@pytest.mark.parametrize(
    "content",
    [
        INDENTED.encode(),
        INDENTED.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CONTENT,
        b"\n \n" + CONTENT + b"\n\n",
        gzip.compress(CONTENT),
        gzip.compress(codecs.BOM_UTF8 + CONTENT),
        INDENTED.encode("utf-16"),
        codecs.BOM_UTF16_BE + INDENTED.encode("utf-16-be"),
        changed(added_by_a_later_release=[1]),
    ],
    ids=range(9),
)
def test_resaved_trace_reads_the_same(content):
    Path("copy").write_bytes(content)
    assert report_of("copy") == report_of(SAMPLE)


BAD = {
    "is empty": b"",
    "ends in the middle": CONTENT[: len(CONTENT) // 2],
    "cut-off gzip": gzip.compress(CONTENT)[:-40],
    "not a gpuleak trace": b'{"traceEvents": []}',
    "is not a gpuleak": b"\x7fELF\x02\xff\xfe",
    "not a gpuleak": b"[" * 100_000,
    "Upgrade gpuleak": changed(version=VERSION + 1, nodes="in a new shape"),
    "JSON report": b'{"schema_version": 1, "findings": []}',
    "does not contain": changed(frames=[]),
    "is damaged": changed(nodes=[{}]),
}


@pytest.mark.parametrize("command", ["report", "check"])
@pytest.mark.parametrize("phrase", BAD)
def test_bad_trace_gets_one_clear_line_and_exit_2(command, phrase):
    Path("bad.json").write_bytes(BAD[phrase])
    done = gpuleak(command, "bad.json")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "bad.json" in done.stderr
    assert phrase in done.stderr


@pytest.mark.parametrize("path", ["missing.json", "journals", "/dev/zero"])
def test_path_that_is_no_trace_is_refused_at_once(path):
    done = gpuleak("report", path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)


def places(value):
    """Every container and key in a JSON value, with long lists thinned."""
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in (
        list(keys) if isinstance(value, dict) or len(keys) < 16 else [0, 1, len(value) // 2, -1]
    ):
        yield value, key
        yield from places(value[key])


def test_damaged_trace_gives_a_report_or_a_clear_error():
    generator, reported = random.Random(1), 0
    values = [
        None,
        0,
        1,
        -1,
        2**31 - 1,
        2**53,
        2**64,
        "",
        "{x}",
        "stranded",
        "idle",
        [],
        {},
        True,
        False,
    ]
    for _ in range(1500):
        trace = json.loads(CONTENT)
        container, key = generator.choice(list(places(trace)))
        container[key] = generator.choice(values)
        try:
            diagnosis = diagnose(decode_trace(json.dumps(trace).encode()))
        except GpuleakError:
            continue
        write_text(diagnosis, io.StringIO(), verbose=True)
        write_json(diagnosis, io.StringIO())
        reported += 1
    assert reported > 200
