"""Small programs that `demo` and `doctor` run in processes of their own."""

import sys
from pathlib import Path


def command_for(name: str, *arguments: str) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name(f"{name}.py")), *arguments]
