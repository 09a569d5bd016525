"""Starts and stops the sampler."""

import contextlib
import select
import subprocess
from collections.abc import Mapping

from gpuleak.capture.folder import JournalFolder
from gpuleak.capture.native import python_running


class SamplerProcess:
    def __init__(self, folder: JournalFolder, environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            [*python_running("gpuleak.capture.sampler", is_urgent=True), folder.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=environment,
            start_new_session=True,
        )

    def __enter__(self) -> "SamplerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait_until_ready(self, timeout_s: float) -> None:
        if self._process.stdout:
            select.select([self._process.stdout], [], [], timeout_s)

    def follow(self, job_pid: int) -> None:
        self._say(str(job_pid))

    def stop(self) -> None:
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
