"""What can be told about a command before it runs."""

import os
import shutil
import stat
import struct
from collections.abc import Sequence

from gpuleak.errors import GpuleakError

_PT_INTERP = 3


def require_runnable(program: str) -> None:
    """Raises GpuleakError, with the status that a shell would give, if a program cannot run."""
    if shutil.which(program):
        return
    if os.sep in program and os.path.exists(program):
        cause = "is a folder" if os.path.isdir(program) else "is not executable"
        raise GpuleakError(f"{program} {cause}. Name a program, or chmod +x it.", 126)
    advice = f"Write ./{program}" if os.path.isfile(program) else "Check its spelling and PATH"
    raise GpuleakError(f"{program or repr(program)}: command not found. {advice}.", 127)


def preload_obstacles(command: Sequence[str]) -> list[str]:
    """Why the loader would leave the hook out of a program that the command names."""
    obstacles = []
    # A launcher's arguments name the real program.
    for word in dict.fromkeys(command):
        path = shutil.which(word)
        if path and _is_privileged(path):
            obstacles.append(
                f"{word} is setuid or setgid, so the loader ignores the hook there. "
                "Trace a copy without that bit."
            )
        elif path and _is_static(path):
            obstacles.append(
                f"{word} is statically linked, so the hook cannot be loaded into it. "
                "Link it dynamically."
            )
    return obstacles


def _is_privileged(path: str) -> bool:
    status = os.stat(path)
    return bool(
        (status.st_mode & stat.S_ISUID and status.st_uid != os.getuid())
        or (status.st_mode & stat.S_ISGID and status.st_gid != os.getgid())
    )


def _is_static(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            magic, table_offset, entry_bytes, count = struct.unpack("<5s27xQ14xHH", file.read(58))
            if magic != b"\x7fELF\x02":
                return False
            file.seek(table_offset)
            types = [struct.unpack_from("<I", file.read(entry_bytes))[0] for _ in range(count)]
    except (OSError, ValueError, struct.error):
        return False
    return _PT_INTERP not in types
