"""Small programs that `demo` and `doctor` run in processes of their own."""

import sys
from pathlib import Path

from gpuleak.system.vendors import NVIDIA, Vendor


def command_for(name: str, *arguments: str) -> list[str]:
    """The command that runs one of the programs in this folder."""
    return [sys.executable, str(Path(__file__).with_name(f"{name}.py")), *arguments]


def demo_command(vendor: Vendor, rounds: int) -> list[str]:
    if vendor is NVIDIA:
        return command_for("leak_demo", str(rounds))
    return command_for("portable_demo", str(rounds), vendor.name)
