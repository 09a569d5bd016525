"""Makes one trace of a job's parts."""

import contextlib
import itertools
import re
import shlex
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from gpuleak.errors import GpuleakError
from gpuleak.system.files import is_stream
from gpuleak.trace.merging import identity_of, merge_traces
from gpuleak.trace.model import Gap, Trace
from gpuleak.trace.overlap import Overlaps
from gpuleak.trace.reader import read_trace
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.cluster.named_members import has_all_members, with_members_counted
from gpuleak.workflows.cluster.parts import Parts, read_parts
from gpuleak.workflows.progress import progress
from gpuleak.workflows.ray.folder import RayFolder
from gpuleak.workflows.ray.workers import with_actor_names
from gpuleak.workflows.saving import save_trace

_LAST_PARTS_S = 10
_LAST_RAY_PARTS_S = 120
"""No rank waits for a Ray node's agent, which begins its last part only once the job has ended."""
_LOCK_WAIT_S = 100

Say = Callable[[str], None]


def merge_files(paths: Sequence[Path], output: Path, say: Say) -> Trace:
    """Merges and saves what `gpuleak merge` was given.

    Each path is a part, a trace, or a folder of them. None is changed.
    """
    files = [file for path in paths for file in _files_in(path)]
    require_writable(output)
    commands: dict[str, Path] = {}

    def of_one_job() -> Iterator[Trace]:
        seen: dict[str, Path] = {}
        overlaps = Overlaps()
        for path in files:
            trace = read_trace(path)
            if trace.job:
                seen.setdefault(trace.job, path)
            if len(seen) > 1:
                one, other = seen.values()
                raise GpuleakError(f"{one} and {other} are of different jobs. Name one job's.")
            # One job's ranks may run different programs.
            if not trace.job or seen[trace.job] == path:
                commands.setdefault(_without_ranks(trace.command), path)
            yield overlaps.admit(trace, str(path))

    with progress(f"merging {len(files)} parts", say):
        merged = merge_traces(of_one_job(), len(files))
    merged = with_members_counted(merged)
    for folder in filter(Path.is_dir, paths):
        merged = with_actor_names(merged, RayFolder(folder).read_workers())
    if len(commands) > 1:
        one, other, *_ = commands.values()
        say(
            f"{one} and {other} are of different commands, and were added up as one job. "
            "To compare two runs, use `gpuleak diff`."
        )
    save_trace(merged, output, say)
    return merged


def _without_ranks(command: Sequence[str]) -> str:
    """A command without the numbers of options such as --node-rank, in which nodes differ."""
    return re.sub(r"(?i)(?<=rank)[ =]\d+", "", shlex.join(command))


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if files := sorted([*path.glob("*.json"), *path.glob("*.json.gz")]):
        return files
    raise GpuleakError(f"{path} holds no parts. Name the folder TRACE.JOB.parts, or its files.")


def with_parts(outer: Trace, parts: Parts, waits: bool) -> tuple[Trace, list[Path]]:
    """Adds the other nodes' parts to the trace of the node that started the job.

    It also returns the files that it took in. With `waits`, running nodes get a moment to finish.
    """
    ray = RayFolder(parts.folder)
    limit_s = _LAST_RAY_PARTS_S if ray.cluster.exists() else _LAST_PARTS_S
    deadline = time.monotonic() + limit_s * waits
    while parts.running() and time.monotonic() < deadline:
        time.sleep(0.05)
    workers = ray.read_workers()
    if not (files := [each for each in parts.files() if each != parts.outer_file]):
        return with_actor_names(outer, workers), []
    merged, taken, _ = _merge_part_files([outer], files)
    merged = with_actor_names(merged, workers)
    # A login node has no part in the job, and no GPU.
    (home,) = outer.nodes
    if not home.processes and len(merged.nodes) > 1:
        lost = [each for each in home.gaps if each.code not in ("no-nvml", "unfinished")]
        others = [each for each in merged.nodes if identity_of(each) != identity_of(home)]
        merged = merged if lost else replace(merged, nodes=others)
    return replace(merged, exit_status=outer.exit_status), taken


def _merge_part_files(
    first: Iterable[Trace], files: Sequence[Path]
) -> tuple[Trace, list[Path], list[Path]]:
    """Merges the parts in `files` after `first`. Also returns those it took in and left out.

    A member cannot be on two nodes, so of two that claim one, the older is another run's.
    """
    taken: list[Path] = []
    left_out: list[Path] = []
    problems: list[str] = []
    node_of_member: dict[str, object] = {}

    def belongs(trace: Trace) -> bool:
        claims = {name: identity_of(node) for node in trace.nodes for name in node.members}
        if any(node_of_member.get(name, node) != node for name, node in claims.items()):
            return False
        node_of_member.update(claims)
        return True

    def traces() -> Iterator[Trace]:
        for path, trace in read_parts(sorted(files, key=_newest_first), problems.append):
            if belongs(trace):
                taken.append(path)
                yield trace
            else:
                left_out.append(path)

    try:
        merged = merge_traces(itertools.chain(first, traces()), len(files))
    except ValueError:
        raise GpuleakError(f"No part can be read. {' '.join(problems[:1])}") from None
    node = merged.nodes[0]
    gaps = [*node.gaps, *(Gap("part-damaged", f"Another node's part was {e}") for e in problems)]
    return replace(merged, nodes=[replace(node, gaps=gaps), *merged.nodes[1:]]), taken, left_out


def _newest_first(path: Path) -> float:
    try:
        return -path.stat().st_mtime
    except OSError:
        return 0


def merge_parts(parts: Parts, output: Path) -> tuple[Trace, list[Path], bool]:
    """Merges a job's parts.

    Returns the trace, the files, and whether the trace that is at `output` was taken in too. That
    is so when some nodes of a job had finished, and merged, before the others began.
    """
    merged, taken, left_out = _merge_part_files([], parts.files())
    merged = with_actor_names(merged, RayFolder(parts.folder).read_workers())
    with contextlib.suppress(GpuleakError):
        earlier = None if is_stream(output) else read_trace(output)
        # One that lacks no member is of an earlier run under the same name.
        if earlier and merged.job and earlier.job == merged.job and not has_all_members(earlier):
            known = {identity_of(node) for node in merged.nodes}
            others = (node for node in earlier.nodes if identity_of(node) not in known)
            members = {name for node in merged.nodes for name in node.members}
            if members.isdisjoint(name for node in others for name in node.members):
                count = len(earlier.nodes) + len(merged.nodes)
                merged = merge_traces([earlier, merged], count)
                return with_members_counted(merged, left_out), taken, True
    return with_members_counted(merged, left_out), taken, False


def merge_if_last(parts: Parts, own_part: Path, output: Path, say: Say) -> Trace | None:
    """Merges and saves the job's trace, if no other node still runs.

    This is for a job that no gpuleak waits outside of. Its lock is a folder, since making one locks
    on every file system.
    """
    lock, deadline = parts.folder / "merging", time.monotonic() + _LOCK_WAIT_S
    while own_part.exists() and not parts.running():
        try:
            lock.mkdir()
        except (FileExistsError, FileNotFoundError):
            if time.monotonic() > deadline:
                command = shlex.join(["gpuleak", "merge", str(parts.folder), "-o", str(output)])
                raise GpuleakError(
                    f"Another node did not finish merging. Run `{command}`."
                ) from None
            time.sleep(0.05)
            continue
        merged = None
        try:
            if own_part.exists():
                merged, taken, has_earlier = merge_parts(parts, output)
                save_trace(merged, output, say, keeps_earlier=not has_earlier)
                parts.remove(taken)
        finally:
            lock.rmdir()
        parts.remove([])
        return merged
    return None
