"""A link beside a job's output that leads to its journals, for `watch` and `recover`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from gpuleak.system.journal_folder import JournalFolder
from gpuleak.system.log import ignoring


def journal_link_path(output: Path) -> Path:
    return output.parent / f"{output.name}.journals"


def output_of(link: Path) -> Path:
    """The output that a link stands beside."""
    return link.parent / link.name.removesuffix(".journals")


@contextlib.contextmanager
def journal_link(output: Path | None, folder: JournalFolder) -> Iterator[None]:
    """Keeps the link TRACE.journals for the length of the block, if it can be made."""
    with contextlib.ExitStack() as stack:
        with ignoring(OSError):
            if output and not output.is_char_device():
                link = journal_link_path(output)
                if link.is_symlink() and not link.exists():
                    link.unlink()
                link.symlink_to(folder.root)
                stack.callback(_remove_quietly, link)
        yield


def _remove_quietly(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()
