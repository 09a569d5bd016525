"""Starts and stops the sampler. Quick to import, so that the sampler can start first."""

import os
import select
import subprocess
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gpuleak.system.installation import python_running
from gpuleak.system.log import ignoring

if TYPE_CHECKING:
    from gpuleak.system.journal_folder import JournalFolder


class SamplerProcess:
    """The sampler as its parent sees it."""

    def __init__(self, folder: "JournalFolder | None", environment: Mapping[str, str]) -> None:
        """Starts it. Without a folder, it gets ready and waits for `serve`."""
        self._process = subprocess.Popen(
            python_running("gpuleak.sampler.main", is_urgent=True),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )
        self._is_serving = False
        if folder:
            self.serve(folder)

    def __enter__(self) -> "SamplerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def serve(self, folder: "JournalFolder") -> None:
        self._is_serving = True
        self._say(os.fsencode(folder.root).hex())

    def wait_until_ready(self, timeout_s: float) -> None:
        if self._process.stdout:
            select.select([self._process.stdout], [], [], timeout_s)

    def follow(self, job_pid: int) -> None:
        self._say(str(job_pid))

    def stop(self) -> None:
        if self._is_serving:
            self._say("stop")
            with ignoring(subprocess.TimeoutExpired):
                self._process.wait(timeout=5)
        self._is_serving = False
        self._process.kill()
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe:
                pipe.close()

    def _say(self, line: str) -> None:
        with ignoring(OSError):
            if self._process.stdin:
                self._process.stdin.write(f"{line}\n".encode())
