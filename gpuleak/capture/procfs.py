"""What /proc says about processes."""

import os
from pathlib import Path
from typing import NamedTuple


class Stat(NamedTuple):
    parent: int
    start_ticks: int
    is_alive: bool


def read_stat(pid: int) -> Stat | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        # A process whose first thread has ended shows as a zombie while the others run.
        is_alive = fields[0] not in (b"Z", b"X") or int(fields[17]) > 1
        return Stat(int(fields[1]), int(fields[19]), is_alive)
    except (OSError, IndexError, ValueError):
        return None


def is_running(pid: int, start_ticks: int) -> bool:
    stat = read_stat(pid)
    return stat is not None and stat.is_alive and stat.start_ticks == start_ticks


def family(ancestor: int) -> list[int]:
    """A process and its descendants."""
    children: dict[int, list[int]] = {}
    for name in os.listdir("/proc"):
        if name.isdigit() and (stat := read_stat(int(name))):
            children.setdefault(stat.parent, []).append(int(name))
    members = [ancestor]
    for member in members:
        members.extend(children.pop(member, ()))
    return members


def read_text(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def boot_id() -> str:
    return read_text("/proc/sys/kernel/random/boot_id")


def pid_namespace() -> int:
    try:
        return int(os.readlink("/proc/self/ns/pid").strip("pid:[]"))
    except (OSError, ValueError):
        return 0
