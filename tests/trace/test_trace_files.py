"""Reading traces: every way of saving one, every way of not being one."""

import codecs
import gzip
import io
import json
import os
import random
import resource
import subprocess
import sys
import zlib
from pathlib import Path

import pytest
from support.commands import MIB, gpuleak, report_of
from support.corpus.generated import generated_trace
from support.corpus.jobs import Job
from support.recorded import RECORDED

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.errors import GpuleakError
from gpuleak.reports.json import write_json
from gpuleak.reports.text import write_text
from gpuleak.trace.model import VERSION
from gpuleak.trace.reader import decode_trace
from gpuleak.trace.writer import encode_trace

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


@pytest.mark.parametrize("has_work", [False, True])
def test_damaged_trace_gives_a_report_or_a_clear_error(has_work):
    job = Job("on-a-caches-own-path", "stranded", 20, 2, 1)
    content = encode_trace(generated_trace(job)) if has_work else CONTENT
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
    for _ in range(750):
        trace = json.loads(content)
        container, key = generator.choice(list(places(trace)))
        container[key] = generator.choice(values)
        try:
            diagnosis = diagnose(decode_trace(json.dumps(trace).encode()))
        except GpuleakError:
            continue
        write_text(diagnosis, io.StringIO(), verbose=True)
        write_json(diagnosis, io.StringIO())
        reported += 1
    assert reported > 100


def packed(opening, filler, count):
    packer = zlib.compressobj(1, wbits=31)
    chunks = [opening, *[filler * ((1 << 20) // len(filler))] * count]
    return b"".join(map(packer.compress, chunks)) + packer.flush()


def with_node(**fields):
    return changed(nodes=[json.loads(CONTENT)["nodes"][0] | fields])


HEAD = b'{"format": "gpuleak-trace", "version": 1, '
OVERSIZED = {
    "unpacks to more than 100 times": lambda: packed(HEAD + b'"stacks": [', b"[],", 100),
    "nested too deeply": lambda: HEAD + b'"x": ' + b"[" * 10**6 + b"]" * 10**6 + b"}",
    "more than 65,536 moments": lambda: with_node(moments_ns=[0] * 10**5),
    "more than 8,192 frames": lambda: changed(stacks=[[0] * 10**4] * 99),
    "more than 20,000,000 records": lambda: HEAD + b'"stacks": [' + b"[]," * (21 * 10**6) + b"[]]}",
    "more than 512 MiB": None,
    "too large for the memory": lambda: changed(stacks="X").replace(
        b'"X"', b"[%b[]]" % (b"[]," * 19 * 10**6)
    ),
}


@pytest.mark.parametrize("phrase", OVERSIZED)
def test_trace_beyond_the_limits_is_refused_under_a_cap_on_memory_and_time(phrase):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    with open("big.json", "wb") as file:
        file.write(OVERSIZED[phrase]() if OVERSIZED[phrase] else HEAD)
        file.truncate(None if OVERSIZED[phrase] else 1 << 34)
    done = gpuleak(
        "report", "big.json", preexec_fn=cap, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    )
    Path("big.json").unlink()
    assert (done.returncode, phrase in done.stderr) == (2, True), done.stderr


def test_reading_runs_nothing_and_opens_no_file_that_the_trace_names(tmp_path):
    trace, bait = json.loads(CONTENT), str(tmp_path / "bait")
    trace["command"] = [bait]
    for each in (*trace["modules"], *trace["frames"], *trace["nodes"][0]["processes"]):
        each.update(dict.fromkeys(each.keys() & {"path", "file", "program"}, bait))
    Path("trace.json").write_text(json.dumps(trace))
    # Whoever opened it would wait for ever.
    os.mkfifo(bait)
    script = f"""if True:
        import sys
        from gpuleak.cli.main import gpuleak
        from gpuleak.reports.formats import WRITERS
        seen = []
        starts = ("subprocess.", "os.exec", "os.system", "os.posix_spawn", "os.fork", "socket.")
        sys.addaudithook(lambda name, given: (
            name.startswith(starts) or name in ("open", "ctypes.dlopen") and given[0] == {bait!r}
        ) and seen.append(name))
        for words in (*(f"report -v --format {{e}}" for e in WRITERS), "check", "redact -o r.json"):
            gpuleak.main([*words.split(), "trace.json"], standalone_mode=False)
        sys.exit(f"{{seen}}")"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert done.stderr.splitlines()[-1] == "[]"
