"""Whether this machine has a GPU driver that works."""

import subprocess

import msgspec

from gpuleak.workflows.programs import command_for


class Driver(msgspec.Struct, frozen=True):
    """The driver's number of GPUs and, if it is CUDA's, its version, or why it cannot be used."""

    version: int = 0
    count: int = 0
    problem: str | None = None
    vendor: str = "nvidia"


def find_driver() -> Driver:
    try:
        probe = subprocess.run(command_for("probe_driver"), capture_output=True, timeout=60)
        return msgspec.json.decode(probe.stdout, type=Driver)
    except subprocess.TimeoutExpired:
        return Driver(problem="the driver did not answer within a minute")
    except msgspec.DecodeError:
        return Driver(problem="the driver crashed while it started")
