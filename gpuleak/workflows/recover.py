"""Makes a trace from the folder that a killed run left."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from gpuleak import __version__
from gpuleak.errors import GpuleakError
from gpuleak.system.journal_folder import PREFIX, JournalFolder, Run
from gpuleak.system.log import ignoring
from gpuleak.trace.model import Gap, Trace
from gpuleak.trace.reader import read_trace
from gpuleak.trace.writer import require_writable
from gpuleak.workflows.cluster.merge import merge_parts
from gpuleak.workflows.cluster.parts import Parts
from gpuleak.workflows.journal_link import output_of
from gpuleak.workflows.progress import progress
from gpuleak.workflows.reducing.reducer import Reducer
from gpuleak.workflows.saving import save_trace

_ONE_RAY_NODE = Gap(
    "ray-workers",
    "This is only the driver's node of a Ray job. Merge it with the other nodes' parts, which lie "
    "beside the job's output.",
)


def recover_trace(path: Path, output: Path, say: Callable[[str], None]) -> Trace:
    """Makes and saves the trace of a killed run.

    Changes nothing in the folder, so it can be repeated, also while the job still runs.
    """
    if parts := _parts_instead(path):
        require_writable(output)
        say(f"the journals are gone, so the trace is what was last saved in {parts.folder}")
        trace, _, _ = merge_parts(parts, output)
    else:
        folder = find_folder(path)
        run = folder.read_run()
        require_writable(output)
        # A sampler whose job has just ended needs a moment to say so.
        time.sleep(0.1)
        with progress("reading the journals", say):
            trace = _resume(folder, run, say)
        if folder.ray_mark.exists():
            (node,) = trace.nodes
            trace = replace(trace, nodes=[replace(node, gaps=[*node.gaps, _ONE_RAY_NODE])])
    save_trace(trace, output, say)
    return trace


def _parts_instead(path: Path) -> Parts | None:
    """The parts to use if `path` is a link to wiped journals, or a folder with only that link."""
    links = list(path.glob("*.journals")) if path.is_dir() else [path]
    if len(links) == 1 and links[0].is_symlink() and not links[0].exists():
        return Parts.newest_beside(output_of(links[0]))
    return None


def _resume(folder: JournalFolder, run: Run, say: Callable[[str], None]) -> Trace:
    if not folder.checkpoint.exists():
        return Reducer.start(folder, run).finish(run)
    with ignoring(OSError, ValueError):
        if run.gpuleak_version == __version__:
            return Reducer.resume(folder, run).finish(run)
    say(
        f"the checkpoint is damaged or from another gpuleak ({run.gpuleak_version}), "
        "so the trace ends where that one last saved"
    )
    return read_trace(folder.latest_trace)


def find_folder(path: Path) -> JournalFolder:
    """The journal folder itself, or the only one in the folder named."""
    if not path.is_dir():
        raise GpuleakError(
            f"{path} is not a folder. Name the one that `gpuleak run` printed when it started."
        )
    if JournalFolder(path).run_file.exists():
        return JournalFolder(path)
    inside = [*path.glob(f"{PREFIX}*"), *path.glob("*.journals")]
    found = sorted({each.resolve() for each in inside if JournalFolder(each).run_file.is_file()})
    if len(found) > 1:
        raise GpuleakError(f"{path} holds {len(found)} runs. Name one, such as {found[0]}.")
    if not found:
        raise GpuleakError(
            f"{path} holds no journals. Name the folder that `gpuleak run` printed when it started."
        )
    return JournalFolder(found[0])
