"""Jobs that were started without gpuleak, to attach to."""

import contextlib
import os
import subprocess
from pathlib import Path

from gpuleak.system.installation import standin_folder
from gpuleak.system.vendors import VENDORS


def standin_environment(environment=os.environ, vendor="nvidia"):
    machine = Path("machine").absolute()
    machine.mkdir(exist_ok=True)
    libraries = filter(
        None, (str(standin_folder(VENDORS[vendor])), environment.get("LD_LIBRARY_PATH"))
    )
    return {
        **environment,
        "LD_LIBRARY_PATH": ":".join(libraries),
        "GPULEAK_SIMULATED_MACHINE": str(machine),
    }


@contextlib.contextmanager
def running(command, environment, stops=True, **options):
    """Yields the job once it has printed a line. It must end well after the file "stop" is made."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "errors": "replace"}
    with subprocess.Popen(list(map(str, command)), env=environment, **pipes, **options) as job:
        try:
            job.first_line = job.stdout.readline().strip()
            assert job.first_line
            yield job
            if stops:
                Path("stop").touch()
                job.rest = job.communicate(timeout=120)[0]
                assert job.returncode == 0
        finally:
            job.terminate()
            Path("stop").unlink(missing_ok=True)


def hook_threads(pid):
    names = []
    for path in Path(f"/proc/{pid}/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            names.append(path.read_text())
    return names.count("gpuleak\n")
