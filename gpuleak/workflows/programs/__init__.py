"""Small programs that `demo` and `doctor` run in processes of their own."""

import sys
from pathlib import Path


def command_for(name: str, *arguments: str) -> list[str]:
    """The command that runs one of the programs in this folder."""
    return [sys.executable, str(Path(__file__).with_name(f"{name}.py")), *arguments]
