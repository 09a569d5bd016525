"""Whether this machine has a CUDA driver that works."""

import subprocess

import msgspec

from gpuleak.workflows.programs import command_for


class Driver(msgspec.Struct, frozen=True):
    """The driver's CUDA version and its number of GPUs, or why it cannot be used."""

    version: int = 0
    count: int = 0
    problem: str | None = None


def find_driver() -> Driver:
    try:
        probe = subprocess.run(command_for("probe_driver"), capture_output=True, timeout=60)
        return msgspec.json.decode(probe.stdout, type=Driver)
    except subprocess.TimeoutExpired:
        return Driver(problem="the driver did not answer within a minute")
    except msgspec.DecodeError:
        return Driver(problem="the driver crashed while it started")
