"""Starts and stops the sampler."""

import contextlib
import select
import subprocess
import sys
from collections.abc import Mapping

from gpuleak.capture.folder import JournalFolder


class SamplerProcess:
    def __init__(self, folder: JournalFolder, environment: Mapping[str, str]) -> None:
        # The job's folder may hold anything, so Python must not look for modules there.
        search_path = [entry for entry in sys.path if entry]
        start = f"import sys; sys.path[:] = {search_path!r}; import gpuleak.capture.sampler as s"
        self._process = subprocess.Popen(
            [sys.executable, "-c", f"{start}; s.main()", folder.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )

    def wait_until_ready(self, timeout_s: float) -> None:
        if self._process.stdout:
            select.select([self._process.stdout], [], [], timeout_s)

    def follow(self, job_pid: int) -> None:
        self._say(str(job_pid))

    def close(self) -> None:
        self._say("stop")
        try:
            self._process.wait(timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
        for pipe in (self._process.stdin, self._process.stdout):
            if pipe:
                pipe.close()

    def _say(self, line: str) -> None:
        with contextlib.suppress(OSError):
            if self._process.stdin:
                self._process.stdin.write(f"{line}\n".encode())
