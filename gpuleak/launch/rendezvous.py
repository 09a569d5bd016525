"""How a job's ranks on one node come to share a journal folder.

They meet by file locks alone. The first rank starts the node's agent, which samples and reduces for
all of them.
"""

import contextlib
import fcntl
import itertools
import os
import shlex
import socket
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from gpuleak.launch.job_ticket import JobTicket
from gpuleak.system.digest import digest
from gpuleak.system.journal_folder import PREFIX, JournalFolder
from gpuleak.system.log import ignoring
from gpuleak.system.procfs import boot_id

_AGENT, _MEMBERS, _CLOSED, _MESSAGES, _TRACE = "agent", "members", "closed", "messages", "merged"
_FINISHING_S = 120


class Member(NamedTuple):
    """A rank that joined the folder. It has no exit status until it leaves."""

    name: str
    pid: int
    exit_status: int | None


class AgentResult(NamedTuple):
    """What the agent left for its node's last rank."""

    messages: Sequence[str] = ()
    trace: bytes = b""
    """The whole job's encoded trace, if this node merged it."""


def _open(path: Path | str, flags: int) -> int:
    return os.open(path, flags | os.O_CREAT, 0o600)


def _is_free(path: Path) -> bool:
    with open(path, "rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@contextlib.contextmanager
def _locked(root: Path) -> Iterator[os.stat_result]:
    descriptor = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        status = os.fstat(descriptor)
        # The name can be guessed, so someone else may have made it first.
        if status.st_uid != os.getuid() or stat.S_IMODE(status.st_mode) & 0o077:
            raise FileExistsError(root)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield status
    finally:
        os.close(descriptor)


def close_if_empty(folder: JournalFolder, is_needed: Callable[[], bool]) -> bool:
    """Closes the folder if all its ranks have left and it is not needed, and says whether it did.

    Once closed, a folder takes in no one: a later rank starts another.
    """
    with _locked(folder.root):
        if is_empty := _is_free(folder.root / _MEMBERS) and not is_needed():
            (folder.root / _CLOSED).touch()
        return is_empty


def read_members(folder: JournalFolder) -> list[Member]:
    members = {}
    for line in (folder.root / _MEMBERS).read_text(errors="replace").splitlines():
        with ignoring(ValueError):
            pid, status, name = line.split(" ", 2)
            members[pid, name] = Member(name, int(pid), int(status) if status else None)
    return list(members.values())


def add_member(folder: JournalFolder, pid: int, name: str, exit_status: int | None = None) -> None:
    status = "" if exit_status is None else exit_status
    with open(folder.root / _MEMBERS, "ab", buffering=0, opener=_open) as file:
        file.write(os.fsencode(f"{pid} {status} {name}\n"))


def leave_message(folder: JournalFolder, message: str) -> None:
    """Leaves a message for the last rank to print, since the agent has no terminal."""
    with ignoring(OSError), open(folder.root / _MESSAGES, "ab") as file:
        file.write(os.fsencode(message) + b"\0")


def unfinished_node_message(folder: JournalFolder, cause: str) -> str:
    """Says that this node's part is missing, and how to recover it."""
    command = shlex.join(["gpuleak", "recover", str(folder.root)])
    return f"{socket.gethostname()} could not finish its part: {cause} There, try `{command}`."


def leave_trace(folder: JournalFolder, content: bytes) -> None:
    """Leaves the merged trace for the last rank to report on.

    The output may be a pipe, and cannot be read back.
    """
    with ignoring(OSError):
        (folder.root / _TRACE).write_bytes(content)


class NodeRegistration:
    """One rank's place in the node's folder."""

    def __init__(
        self,
        ticket: JobTicket,
        name: str,
        set_up: Callable[[JournalFolder, int], None],
        pid: int | None = None,
    ) -> None:
        """Joins the node's folder, or makes one, for this process or for `pid`.

        The first rank calls `set_up`, to start an agent that keeps the given descriptor.
        """
        self._name, self._pid = name, pid or os.getpid()
        parent = Path(ticket.journal_parent or tempfile.gettempdir()).resolve()
        key = digest(str(ticket.parts), boot_id(), socket.gethostname(), str(os.getuid()))
        for attempt in itertools.count():
            self.folder = JournalFolder(parent / f"{PREFIX}{key}-{attempt}")
            with contextlib.suppress(FileExistsError):
                self.folder.root.mkdir(mode=0o700)
            try:
                if self._try_to_join(set_up):
                    return
            except (FileExistsError, FileNotFoundError, NotADirectoryError, PermissionError):
                if attempt > 1000:
                    raise

    def _try_to_join(self, set_up: Callable[[JournalFolder, int], None]) -> bool:
        root = self.folder.root
        with _locked(root) as status, contextlib.ExitStack() as unless_registered:
            is_new = not (root / _AGENT).exists()
            if not os.path.samestat(status, root.stat()) or (is_new and os.listdir(root)):
                return False
            if not is_new and ((root / _CLOSED).exists() or _is_free(root / _AGENT)):
                return False
            self._members = _open(root / _MEMBERS, os.O_RDWR | os.O_APPEND)
            unless_registered.callback(os.close, self._members)
            fcntl.flock(self._members, fcntl.LOCK_SH)
            add_member(self.folder, self._pid, self._name)
            self._messages = _open(root / _MESSAGES, os.O_RDONLY)
            self._trace = _open(root / _TRACE, os.O_RDONLY)
            self._agent = _open(root / _AGENT, os.O_RDONLY)
            if is_new:
                with open(root / _AGENT, "r+b") as agent_lock:
                    fcntl.flock(agent_lock, fcntl.LOCK_EX)
                    set_up(self.folder, agent_lock.fileno())
            unless_registered.pop_all()
        return True

    def leave(self, exit_status: int) -> AgentResult:
        """Records the rank's exit status and gives up its place.

        The last rank waits for the agent, which a scheduler would otherwise kill.
        """
        with ignoring(OSError):
            add_member(self.folder, self._pid, self._name, exit_status)
        try:
            with _locked(self.folder.root):
                os.close(self._members)
                if not _is_free(self.folder.root / _MEMBERS):
                    return AgentResult()
                (self.folder.root / _CLOSED).touch()
        except OSError:
            pass
        deadline = time.monotonic() + _FINISHING_S
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(self._agent, fcntl.LOCK_SH | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        with open(self._messages, "rb") as messages, open(self._trace, "rb") as trace:
            said = os.fsdecode(messages.read()).split("\0")[:-1]
            # An agent that finishes removes the folder.
            if not said and self.folder.root.exists():
                said = [
                    unfinished_node_message(self.folder, "its agent was killed, or is still busy.")
                ]
            return AgentResult(said, trace.read())
