"""Attaches to a process of gpuleak's own, to see whether this machine's driver allows it."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from gpuleak.attach.injection import Injection, NotInjected
from gpuleak.attach.targets import require_process
from gpuleak.system.journal_folder import JournalFolder
from gpuleak.workflows.programs import command_for
from gpuleak.workflows.reducing.reducer import Reducer

_CENSUS_S = 10


def find_attach_problem() -> str | None:
    """Attaches to a small program and says what went wrong, or None if all calls are redirected.

    It needs a libcuda, and no GPU.
    """
    command = command_for("hold_driver")
    folder = JournalFolder.create(command, False, None, attached=True)
    pipes = subprocess.PIPE
    try:
        with subprocess.Popen(command, stdin=pipes, stdout=pipes, stderr=pipes) as process:
            if not (process.stdout and process.stdout.readline()):
                return "the driver did not start"
            return _attach(process.pid, folder)
    except NotInjected as error:
        return f"the hook could not be loaded into a small CUDA program: {error}"
    finally:
        folder.remove()


def _attach(pid: int, folder: JournalFolder) -> str | None:
    injection = Injection(require_process(pid), folder)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(injection.start).result()
    reducer = Reducer.start(folder, folder.read_run())
    deadline = time.monotonic() + _CENSUS_S
    while time.monotonic() < deadline:
        injection.renew()
        reducer.reduce(None)
        (node,) = reducer.trace_so_far().nodes
        if any(each.attached_ns for each in node.processes):
            return next((each.message.removesuffix(".") for each in node.gaps), None)
        time.sleep(0.02)
    return "the hook was loaded into a small CUDA program, and did not begin to record"
