"""The folder in which one node's journals collect while a job runs."""

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import msgspec

from gpuleak import __version__
from gpuleak.errors import GpuleakError
from gpuleak.system import clock
from gpuleak.system.digest import digest
from gpuleak.system.files import printable, write_atomically
from gpuleak.system.procfs import boot_id, pid_namespace, read_environment, read_stat
from gpuleak.system.reclaim_board import create_board
from gpuleak.system.vendors import Simulation, simulated_vendor

PREFIX = "gpuleak-"


class Run(msgspec.Struct, frozen=True):
    """What a folder's run.json says about the job.

    All but its exit status is known at the start.
    """

    gpuleak_version: str
    command: list[str]
    simulated: bool
    host: str
    boot_id: str
    pid_namespace: int
    start_ns: int
    start_unix_ns: int
    exit_status: int | None = None
    recorder: tuple[int, int] = (0, 0)
    """The pid and start time of the gpuleak that runs the job."""
    attached: bool = False
    reclaim_from: list[str] | None = None
    """The user's patterns of holders, beside the transports. None unless gpuleak reclaims."""
    simulated_vendor: str = "nvidia"

    @property
    def simulation(self) -> Simulation:
        return self.simulated and self.simulated_vendor


class JournalFolder(msgspec.Struct, frozen=True):
    """The paths inside one such folder."""

    root: Path

    @classmethod
    def create(
        cls,
        command: list[str],
        simulated: Simulation,
        parent: Path | None,
        attached: bool = False,
        reclaim_from: Sequence[str] | None = None,
    ) -> "JournalFolder":
        try:
            folder = cls(Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent)).resolve())
            folder.populate(command, simulated, attached, reclaim_from)
        except OSError as error:
            raise GpuleakError(
                f"Cannot keep journals in {parent or 'the temporary folder'}: {error.strerror}. "
                "Name a writable folder on a local disk with --journal-dir."
            ) from None
        return folder

    def populate(
        self,
        command: list[str],
        simulated: Simulation,
        attached: bool = False,
        reclaim_from: Sequence[str] | None = None,
    ) -> None:
        """Makes the subfolders and run.json in a folder that is still empty."""
        for part in (self.processes, self.node_log, self.simulated_machine):
            part.mkdir(mode=0o700)
        if reclaim_from is not None:
            create_board(self.processes, reclaim_from)
        stat = read_stat(os.getpid())
        self.write_run(
            Run(
                gpuleak_version=__version__,
                command=[printable(word) for word in command],
                simulated=bool(simulated),
                simulated_vendor=simulated_vendor(simulated).name,
                host=printable(socket.gethostname()),
                boot_id=boot_id(),
                pid_namespace=pid_namespace(),
                start_ns=clock.now_ns(),
                start_unix_ns=time.time_ns(),
                recorder=(os.getpid(), stat.start_ticks if stat else 0),
                attached=attached,
                reclaim_from=None if reclaim_from is None else list(map(printable, reclaim_from)),
            )
        )

    @property
    def job(self) -> str:
        """A name that tells the job from others that write their traces to the same place."""
        return digest(socket.gethostname(), str(self.root.resolve()))

    @property
    def processes(self) -> Path:
        """The folder with each process's journal."""
        return self.root / "processes"

    @property
    def node_log(self) -> Path:
        """The folder that the sampler writes to."""
        return self.root / "node"

    @property
    def simulated_machine(self) -> Path:
        return self.root / "machine"

    @property
    def run_file(self) -> Path:
        return self.root / "run.json"

    @property
    def checkpoint(self) -> Path:
        return self.root / "checkpoint"

    @property
    def latest_trace(self) -> Path:
        """The trace so far, which `watch` and `report` read while the job runs."""
        return self.root / "latest.json"

    @property
    def ray_mark(self) -> Path:
        """A file that is there if the job has workers on a Ray cluster."""
        return self.root / "ray"

    def is_given_to(self, pid: int) -> bool:
        """Whether that process started with this as the folder to record in."""
        return read_environment(pid).get("GPULEAK_JOURNALS") == str(self.processes)

    def write_run(self, run: Run) -> None:
        write_atomically(self.run_file, msgspec.json.encode(run))

    def read_run(self) -> Run:
        try:
            if self.root.stat().st_uid != os.getuid():
                raise GpuleakError(f"{self.root} belongs to another user. Ask them to recover it.")
            return msgspec.json.decode(self.run_file.read_bytes(), type=Run)
        except (OSError, ValueError) as error:
            raise GpuleakError(
                f"{self.run_file} cannot be read ({error}). "
                "Name the folder that `gpuleak run` printed when it started."
            ) from None

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)
