"""Ray's own list of a job's workers, kept current."""

import contextlib
import subprocess
import threading
import time
from pathlib import Path

import msgspec

from gpuleak.launch.environment import untraced_environment
from gpuleak.system.log import describe_failure, ignoring, logger
from gpuleak.workflows.ray.folder import Cluster, Worker

_ANSWER = b"workers "
"""Begins list_workers.py's answers. Ray prints on the same stream."""


class Roster:
    """Talks to list_workers.py, which lives no longer than gpuleak does."""

    def __init__(self, cluster: Cluster, job: str) -> None:
        script = Path(__file__).with_name("list_workers.py")
        self._command = [cluster.python, str(script), cluster.address, job]
        self._process: subprocess.Popen[bytes] | None = None
        self._workers: dict[str, Worker] = {}
        self.failure = ""

    @property
    def workers(self) -> list[Worker]:
        """All that were ever listed, since Ray forgets an actor's earlier lives."""
        return list(self._workers.values())

    def update(self, timeout_s: float) -> bool:
        """Asks Ray, and says whether it answered. If not, `failure` says why."""
        began = time.monotonic()
        timer = threading.Timer(timeout_s, self.interrupt)
        try:
            timer.start()
            listed = self._ask()
        except (OSError, ValueError, RuntimeError) as error:
            listed, self.failure = None, describe_failure(error)
        timer.cancel()
        if listed is None:
            if time.monotonic() - began >= timeout_s:
                self.failure = f"it gave no answer in {timeout_s:g} s."
            self.close()
            return False
        earlier = self._workers
        self._workers = {
            k: msgspec.structs.replace(v, is_alive=False) for k, v in earlier.items()
        } | {
            key: msgspec.structs.replace(each, actor=each.actor or earlier.get(key, each).actor)
            for key, each in listed.items()
        }
        return True

    def _ask(self) -> dict[str, Worker] | None:
        self._process = process = self._process or subprocess.Popen(
            self._command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=untraced_environment(),
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        self.failure = "its Python ended without a word."
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(b"\n")
            process.stdin.flush()
        for line in process.stdout:
            if line.startswith(_ANSWER):
                return msgspec.json.decode(line.removeprefix(_ANSWER), type=dict[str, Worker])
            if text := line.decode(errors="replace").strip():
                logger.debug("Ray: %s", text)
                self.failure = f"{text[:200].rstrip('.')}."
        return None

    def interrupt(self) -> None:
        """Ends a question that another thread is waiting on."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            with ignoring(OSError):
                process.communicate()
