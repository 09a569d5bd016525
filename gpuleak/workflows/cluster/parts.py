"""The folder on the shared file system in which each node leaves its part of a job's trace."""

import contextlib
import glob
import gzip
import os
import re
import secrets
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gpuleak.errors import GpuleakError
from gpuleak.system.files import drafts_left, is_stream, is_trusted_folder, write_atomically
from gpuleak.system.log import ignoring, logger
from gpuleak.system.units import format_duration, format_ranges, parse_seconds
from gpuleak.trace.model import Gap, Trace
from gpuleak.trace.ranks import SIZE_VARIABLES, largest_setting
from gpuleak.trace.reader import read_trace
from gpuleak.trace.thinning import thinned
from gpuleak.trace.writer import encode_trace

_RUNNING, _FINISHED = ".running.json.gz", ".json.gz"
_OUTER = "outer"
_FIRST_OUTER_S = 2
_SILENT_INTERVALS = 2.5


def interval_s() -> float:
    """How often a running node writes its part."""
    return parse_seconds(os.environ.get("GPULEAK_PART_SECONDS", "")) or 60


def _when_finished(part: Path) -> Path:
    return part.with_name(part.name.replace(_RUNNING, _FINISHED))


@dataclass(frozen=True)
class Parts:
    """One job's folder of parts, TRACE.JOB.parts."""

    folder: Path

    @classmethod
    def beside(cls, output: Path | None, job: str) -> "Parts":
        """A job's folder beside its output. It is made only when a node first writes to it."""
        path = Path("gpuleak") if output is None or is_stream(output) else output
        return cls(path.absolute().with_name(f"{path.name[:200]}.{job}.parts"))

    @classmethod
    def newest_beside(cls, output: Path) -> "Parts | None":
        """The newest parts that the output lacks: its job never wrote it, or they came too late."""
        try:
            found = output.parent.glob(f"{glob.escape(output.name[:200])}.*.parts")
            own = (each for each in found if cls(each).files())
            newest = max(own, key=lambda each: each.stat().st_mtime_ns)
            if output.exists() and output.stat().st_mtime_ns >= newest.stat().st_mtime_ns:
                return None
        except (OSError, ValueError):
            return None
        return cls(newest)

    def files(self) -> list[Path]:
        """The parts, running or finished. A folder that someone else made gives none."""
        with ignoring(OSError), contextlib.suppress(FileNotFoundError):
            if is_trusted_folder(self.folder):
                return sorted(self.folder.glob(f"*{_FINISHED}"))
            logger.debug("%s is a link or another user's, and is not read", self.folder)
        return []

    @property
    def outer_file(self) -> Path:
        """The part of the gpuleak that waits outside the job, which has its whole trace."""
        return self.folder / f"{_OUTER}{_RUNNING}"

    def create(self) -> None:
        self.folder.mkdir(mode=0o700, exist_ok=True)
        if not is_trusted_folder(self.folder):
            raise GpuleakError(
                f"{self.folder} is a link or another user's, so nothing is written there. "
                "Have it removed, or name an output in a folder of your own."
            )

    def running(self) -> list[Path]:
        """The parts of nodes that still run. One that has long been silent must have died."""
        ages = {}
        for path in self.files():
            with contextlib.suppress(OSError):
                ages[path] = path.stat().st_mtime
        # Only the file system's own clock is common to all nodes.
        oldest = max(ages.values(), default=0) - _SILENT_INTERVALS * interval_s()
        ages.pop(self.outer_file, None)
        return [path for path in ages if path.name.endswith(_RUNNING) and ages[path] > oldest]

    def is_being_written(self) -> bool:
        """Whether any node has reported lately, by this machine's clock."""
        oldest = time.time() - _SILENT_INTERVALS * interval_s()
        for path in self.files():
            with contextlib.suppress(OSError):
                if path.name.endswith(_RUNNING) and path.stat().st_mtime > oldest:
                    return True
        return False

    def remove(self, files: Sequence[Path]) -> None:
        """Removes these files with their drafts, and the folder if that leaves it empty."""
        with ignoring(OSError):
            files = [*files, *drafts_left(self.folder, [*files, *map(_when_finished, files)])]
        for path in files:
            with ignoring(OSError):
                path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            self.folder.rmdir()


def read_parts(files: Sequence[Path], say: Callable[[str], None]) -> Iterator[tuple[Path, Trace]]:
    """Reads each part and skips damaged ones, so that one node's does not cost the others'."""
    for path in files:
        # It may have finished since it was listed.
        finished = _when_finished(path)
        try:
            yield path, read_trace(path if path.exists() else finished)
        except GpuleakError as error:
            say(f"left out: {error}")


class PartWriter:
    """Keeps one node's part up to date."""

    def __init__(self, parts: Parts, describe: Callable[[Trace], Trace]) -> None:
        self._parts, self._describe = parts, describe
        host = re.sub(r"[^\w.-]", "_", socket.gethostname())
        self._stem = parts.folder / f"{host}-{secrets.token_hex(4)}"
        self._due = 0.0

    @property
    def running_file(self) -> Path:
        return Path(f"{self._stem}{_RUNNING}")

    def write_soon(self) -> None:
        self._due = 0

    def _pause_s(self) -> float:
        return interval_s()

    def update(self, make: Callable[[], Trace]) -> None:
        """Writes the trace that `make` gives as a running part, if one is due."""
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + self._pause_s()
            # The next try may do better, and the journals are still there.
            with ignoring(OSError, GpuleakError):
                self._write(_as_unfinished(self._describe(make())), self.running_file)

    def finish(self, trace: Trace) -> Path:
        """Writes the finished part in place of the running one, and returns its path."""
        path = Path(f"{self._stem}{_FINISHED}")
        self._write(self._describe(trace), path)
        self.running_file.unlink(missing_ok=True)
        return path

    def _write(self, trace: Trace, path: Path) -> None:
        (node,) = trace.nodes
        trace = replace(trace, nodes=[thinned(node, _estimate_node_count(trace))])
        content = gzip.compress(encode_trace(trace), 3, mtime=0)
        self._parts.create()
        try:
            write_atomically(path, content)
        except FileNotFoundError:
            # Another node removed the folder in between, having merged all that was in it.
            self._parts.create()
            write_atomically(path, content)


class OuterPartWriter(PartWriter):
    """Keeps a recent trace beside the output, for the gpuleak that waits outside the job.

    Its journals may be wiped when it is killed, as a pod's are. There is only one of it, so it can
    write often while the job is young.
    """

    def __init__(self, parts: Parts, job: str) -> None:
        super().__init__(parts, lambda trace: replace(trace, job=job))
        self._stem = parts.folder / _OUTER
        self._began = time.monotonic()
        self._due = self._began + self._pause_s()

    def _pause_s(self) -> float:
        return min(max((time.monotonic() - self._began) / 4, _FIRST_OUTER_S), interval_s())


def _estimate_node_count(trace: Trace) -> int:
    processes = trace.nodes[0].processes
    size = largest_setting(processes, *SIZE_VARIABLES)
    return size // max(len({each.rank for each in processes}), 1)


def _as_unfinished(trace: Trace) -> Trace:
    (node,) = trace.nodes
    ranks = format_ranges(each.rank for each in node.processes if each.rank is not None)
    message = (
        f"This node last reported after {format_duration(node.moments_ns[-1] / 1e9)}, while the "
        f"job still ran. What {f'rank(s) {ranks}' if ranks else 'it'} did after that is missing, "
        "unless `gpuleak recover` still finds its journals."
    )
    return replace(trace, nodes=[replace(node, gaps=[Gap("unfinished", message), *node.gaps])])
