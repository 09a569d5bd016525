"""Loads the hook into a running process, and keeps it recording until told to stop."""

import contextlib
import ctypes
import errno
import os
import platform
import shutil
import tempfile
import time
from pathlib import Path

from gpuleak.attach.boards import PrivateBoards
from gpuleak.attach.targets import Target, explain_denial
from gpuleak.launch.job_ticket import NO_POOLS
from gpuleak.system import procfs
from gpuleak.system.clock import now_ns
from gpuleak.system.installation import HOOK_NAME, hook_path
from gpuleak.system.journal_folder import PREFIX, JournalFolder
from gpuleak.system.journal_status import parse_identity, read_status, set_lease
from gpuleak.system.log import ignoring, log_path

LEASE_NS = 5_000_000_000
"""How long a hook records without word from gpuleak, before it detaches by itself."""

_LOADING_S = 20
_UNDER_RUN = "Start the job under `gpuleak run`"
# As inject/inject.c returns them, or the hook names them when it refuses.
_REASONS = {
    -1: "none of its threads came to a point where that is safe. If it is stopped, continue it; "
    "otherwise try again",
    errno.ENOEXEC: "its driver is not built the way that gpuleak expects, so no call was "
    f"redirected. {_UNDER_RUN}",
    -3: f"it does not use a glibc that gpuleak knows. {_UNDER_RUN}",
    errno.ESRCH: "it ended first",
    errno.ENOENT: "it ended first",
    errno.ETIMEDOUT: "one of its threads is stuck in the kernel. Try again",
}


class NotInjected(Exception):
    """The hook could not be loaded into a process. Its text says why, and what would allow it."""


class Injection:
    """One process's hook, from loading to detaching."""

    def __init__(
        self, target: Target, folder: JournalFolder, boards: PrivateBoards | None = None
    ) -> None:
        self.target = target
        self.journal: Path | None = None
        self._folder, self._boards = folder, boards
        self._cleanup = contextlib.ExitStack()

    def start(self) -> None:
        """Loads the hook and waits for its journal, or raises NotInjected.

        Call it in a thread that ends afterwards: only that frees a thread that never stopped.
        """
        try:
            self._require_possible()
            hook, inside, outside = self._choose_paths()
            if log := log_path():
                with contextlib.suppress(FileExistsError):
                    (outside / "log").symlink_to(log)
            if NO_POOLS.keys().isdisjoint(os.environ):
                with contextlib.suppress(FileExistsError):
                    (outside / "pools").symlink_to(".")
            # The lease of a gpuleak that was killed takes a moment to run out.
            deadline = time.monotonic() + LEASE_NS / 1e9 + 1
            while (journal := self._load(hook, inside, outside)) is None:
                if time.monotonic() > deadline:
                    raise NotInjected("another gpuleak is attached to it. Stop that one first")
                time.sleep(0.2)
            self.journal = (
                journal if outside == self._folder.processes else self._link_journal(journal)
            )
        except OSError as error:
            if error.errno in (errno.EPERM, errno.EACCES):
                raise NotInjected(explain_denial(self.target)) from None
            raise NotInjected(_REASONS.get(error.errno or 0, f"{error}")) from None

    def renew(self) -> None:
        """Extends the hook's lease, so that it goes on recording."""
        self.end_at(now_ns() + LEASE_NS)

    def end_at(self, time_ns: int) -> None:
        """Tells the hook to detach at that time."""
        if self.journal:
            with ignoring(OSError):
                set_lease(self.journal, time_ns)

    def close(self) -> None:
        self._cleanup.close()

    def _require_possible(self) -> None:
        if (vendor := self.target.vendor) and not vendor.can_inject:
            raise NotInjected(f"that is not supported for {vendor.runtime}. {_UNDER_RUN}")
        if platform.machine() != "x86_64":
            raise NotInjected(f"that is not supported on {platform.machine()}. {_UNDER_RUN}")
        if "shstk" in procfs.read_status(self.target.pid).get("x86_Thread_features", ""):
            raise NotInjected(f"it runs with shadow stacks, which forbid that. {_UNDER_RUN}")
        # The kernel allows this exactly where it allows ptrace.
        os.close(os.open(f"/proc/{self.target.pid}/mem", os.O_RDONLY))

    def _choose_paths(self) -> tuple[Path, Path, Path]:
        """The hook and the journals' folder as the process sees them, and that folder as we do."""
        root, journals = Path(f"/proc/{self.target.pid}/root"), self._folder.processes
        if self.target.uid == os.geteuid() and all(
            _is_same_file(path, root / path.relative_to("/")) for path in (journals, hook_path())
        ):
            return hook_path(), journals, journals
        # A container or another user gets a folder of its own, with a copy of the hook.
        for parent in ("tmp", "dev/shm", "var/tmp"):
            with ignoring(OSError):
                if not os.statvfs(root / parent).f_flag & os.ST_NOEXEC:
                    pinned = self._pinned_path(root / parent)
                    name = os.path.basename(tempfile.mkdtemp(prefix=PREFIX, dir=pinned))
                    self._cleanup.callback(shutil.rmtree, pinned / name, ignore_errors=True)
                    outside, inside = self._pinned_path(pinned / name), Path("/", parent, name)
                    if self._boards:
                        self._boards.put_into(outside, self.target)
                    self._copy_hook_into(outside)
                    return inside / HOOK_NAME, inside, outside
        raise NotInjected(
            "none of /tmp, /dev/shm and /var/tmp in its view of the files can take the hook. "
            "Give its container a writable /tmp without noexec"
        )

    def _copy_hook_into(self, folder: Path) -> None:
        with open(folder / HOOK_NAME, "xb") as copy:
            copy.write(hook_path().read_bytes())
            os.fchmod(copy.fileno(), 0o555)
        os.chown(folder, self.target.uid, -1)

    def _pinned_path(self, folder: Path) -> Path:
        """A path to the folder that outlives the process, and that its owner cannot redirect."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        self._cleanup.callback(os.close, descriptor)
        return Path(f"/proc/{os.getpid()}/fd/{descriptor}")

    def _link_journal(self, journal: Path) -> Path:
        link = self._folder.processes / journal.name
        link.symlink_to(self._pinned_path(journal))
        return link

    def _load(self, hook: Path, inside: Path, outside: Path) -> Path | None:
        """Loads the hook and returns its new journal, or None if it records for someone else."""
        error_name = f"{self.target.identity}.error"
        inject = ctypes.CDLL(str(hook_path().with_name("libgpuleak_inject.so"))).gpuleak_inject
        # A bare name finds the copy that an earlier attach left loaded.
        paths = (HOOK_NAME if self.target.has_hook else hook, inside, inside / error_name)
        if outcome := inject(self.target.pid, *map(os.fsencode, paths)):
            raise OSError(outcome, os.strerror(outcome))
        deadline = time.monotonic() + _LOADING_S
        while time.monotonic() < deadline:
            for path in outside.glob(f"{self.target.identity}-*"):
                if (identity := parse_identity(path.name)) and identity.failure:
                    path.unlink()
                    if identity.failure == errno.EBUSY:
                        return None
                    if identity.failure == errno.ENOEXEC:
                        raise NotInjected(_REASONS[errno.ENOEXEC])
                    raise NotInjected(
                        f"it cannot write a journal ({os.strerror(identity.failure)}). "
                        "Name a local folder with free space with --journal-dir"
                    )
                if read_status(path):
                    return path
            if message := procfs.read_text(str(outside / error_name)):
                raise NotInjected(f"its loader said: {message[:300]}. {_UNDER_RUN}")
            if not self.target.is_running:
                raise NotInjected(_REASONS[errno.ESRCH])
            time.sleep(0.003)
        raise NotInjected("the hook did not start in it. Its loader may be busy; try again")


def _is_same_file(ours: Path, theirs: Path) -> bool:
    try:
        return ours.samefile(theirs)
    except OSError:
        return False
