"""Reads a trace, however it was saved, and refuses anything else with one clear line."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import webencodings

from gpuleak.errors import GpuleakError
from gpuleak.trace.model import FORMAT, VERSION, Node, Trace
from gpuleak.trace.validation import find_inconsistency, find_node_inconsistency

MOST_BYTES = 512 << 20
MOST_RECORDS = 20_000_000
MOST_INFLATION = 100
MANY_NODES = 16
_ALWAYS_UNPACKED_MIB = 32
_DECODING_ERRORS = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_OPENING = re.compile(rb"\s*(\{|\Z)")
_MARK = re.compile(rb'"format"\s*:\s*"gpuleak-trace"')
_REMAKE = "Copy it again, or if gpuleak was killed, run `gpuleak recover` on its journal folder."
_NOT_A_TRACE = "is not a gpuleak trace. Name the file that `gpuleak run` wrote."


class _Header(msgspec.Struct):
    format: object = None
    version: object = None
    schema_version: object = None


class _Outline(Trace, frozen=True):
    nodes: list[msgspec.Raw]  # type: ignore[assignment]


class EncodedNodes(Sequence[Node]):
    """Decodes and checks a node each time that it is asked for, so that few are in memory."""

    def __init__(self, outline: _Outline, error_prefix: str) -> None:
        self._outline, self._error_prefix = outline, error_prefix

    def __len__(self) -> int:
        return len(self._outline.nodes)

    def __getitem__(self, index: int) -> Node:  # type: ignore[override]
        try:
            node = msgspec.json.decode(self._outline.nodes[index], type=Node)
            if not (problem := find_node_inconsistency(self._outline, node)):
                return node
        except _DECODING_ERRORS as error:
            problem = _cause_of(error).replace("`$", f"`$.nodes[{index}]")
        raise GpuleakError(self._error_prefix + _damaged(problem))


def read_trace(path: Path, lazily: bool = False) -> Trace:
    """With `lazily`, many nodes stay encoded, and a damaged one raises its error later."""
    try:
        with open(path, "rb") as file:
            outline = _decode_outline(_read_utf8(file, "strict"))
        if lazily and len(outline.nodes) >= MANY_NODES:
            return _with_nodes(outline, EncodedNodes(outline, f"{path} "))
        return _decoded(outline)
    except IsADirectoryError:
        problem = "is a folder. Name a trace file, or run `gpuleak recover` on a journal folder."
    except FileNotFoundError:
        problem = "does not exist. Make a trace with `gpuleak run -- COMMAND`."
    except (EOFError, zlib.error, gzip.BadGzipFile):
        problem = f"is a damaged or cut-off gzip file. {_REMAKE}"
    except UnicodeError:
        problem = f"is not text, so it is damaged or {_NOT_A_TRACE}"
    except OSError as error:
        problem = f"cannot be read: {error.strerror}. Check its path and permissions."
    except MemoryError:
        problem = "is too large for the memory that is allowed here. Read it on a larger machine."
    except GpuleakError as error:
        problem = str(error)
    raise GpuleakError(f"{path} {problem}")


def is_trace(path: Path) -> bool:
    """Of any version, and even if it is damaged."""
    try:
        if not path.is_file():
            return False
        with open(path, "rb") as file:
            return _MARK.search(_read_utf8(file, "replace")) is not None
    except (OSError, EOFError, zlib.error, GpuleakError):
        return False


def _read_utf8(file: io.BufferedReader, errors: str) -> bytes:
    """As bytes, because one wide letter would make a whole string four times as large."""
    texts, _ = webencodings.iter_decode(_unpacked_parts(file), "utf-8", errors)
    first: bytes = next(texts, "").encode()
    if not _OPENING.match(first):
        raise GpuleakError(_NOT_A_TRACE)
    return b"".join([first, *map(str.encode, texts)])


def _unpacked_parts(file: io.BufferedReader) -> Iterator[bytes]:
    stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
    size_on_disk = os.fstat(file.fileno()).st_size
    for mib, part in enumerate(iter(lambda: stream.read(1 << 20), b""), 1):
        if max(mib << 20, size_on_disk) > MOST_BYTES:
            raise GpuleakError(f"holds more than {MOST_BYTES >> 20} MiB, so it {_NOT_A_TRACE}")
        is_long = mib > _ALWAYS_UNPACKED_MIB and file.seekable()
        if is_long and mib << 20 > MOST_INFLATION * file.tell():
            raise GpuleakError(
                f"unpacks to more than {MOST_INFLATION} times its size. If it is a trace, "
                "unpack it first."
            )
        yield part


def decode_trace(content: bytes) -> Trace:
    """Its errors continue a sentence that begins with the file's name."""
    return _decoded(_decode_outline(content))


def _decoded(outline: _Outline) -> Trace:
    return _with_nodes(outline, list(EncodedNodes(outline, "")))


def _with_nodes(outline: _Outline, nodes: Sequence[Node]) -> Trace:
    return Trace(**{**msgspec.structs.asdict(outline), "nodes": nodes})


def _decode_outline(content: bytes) -> _Outline:
    if not content or content.isspace():
        raise GpuleakError(f"is empty. {_REMAKE}")
    # An empty record takes a few bytes here, and twenty times that in memory.
    if content.count(b"[") + content.count(b"{") > MOST_RECORDS:
        raise GpuleakError(f"has more than {MOST_RECORDS:,} records, so it {_NOT_A_TRACE}")
    try:
        trace = _decode(content)
    except _DECODING_ERRORS as error:
        if "truncated" in str(error):
            raise GpuleakError(f"ends in the middle of a record. {_REMAKE}") from None
        if not _MARK.search(content):
            raise GpuleakError(_NOT_A_TRACE) from None
        raise GpuleakError(_damaged(_cause_of(error))) from None
    if problem := find_inconsistency(trace):
        raise GpuleakError(_damaged(problem))
    return trace


def _cause_of(error: Exception) -> str:
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _damaged(problem: str) -> str:
    return f"is damaged ({problem}). {_REMAKE}"


def _decode(content: bytes) -> _Outline:
    try:
        trace = msgspec.json.decode(content, type=_Outline)
    except msgspec.ValidationError:
        # It may be another kind of file, or of another version.
        _check_header(msgspec.json.decode(content, type=_Header))
        raise
    _check_header(_Header(trace.format, trace.version))
    return trace


def _check_header(header: _Header) -> None:
    if header.format != FORMAT:
        if header.schema_version is not None:
            raise GpuleakError("looks like a JSON report. Name the trace that it was made from.")
        raise GpuleakError(_NOT_A_TRACE)
    if not isinstance(header.version, int) or header.version < 1:
        raise GpuleakError(f"has no valid format version. {_REMAKE}")
    if header.version > VERSION:
        raise GpuleakError(
            f"has format version {header.version}, newer than the {VERSION} that this gpuleak "
            "reads. Upgrade gpuleak."
        )
