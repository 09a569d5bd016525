"""What /proc says about processes."""

import os
from pathlib import Path
from typing import NamedTuple


class Stat(NamedTuple):
    """What gpuleak needs of /proc/PID/stat. The start time tells apart two uses of one pid."""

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


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def family(*ancestors: int) -> list[int]:
    """The processes and their descendants."""
    children: dict[int, list[int]] = {}
    for pid in all_pids() if ancestors else ():
        if stat := read_stat(pid):
            children.setdefault(stat.parent, []).append(pid)
    members = list(ancestors)
    for member in members:
        members.extend(children.pop(member, ()))
    return members


def read_text(path: str) -> str:
    """A file's text, or nothing if it cannot be read."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def read_name(pid: int) -> str:
    return read_text(f"/proc/{pid}/comm")


def read_status(pid: int) -> dict[str, str]:
    lines = (line.partition(":") for line in read_text(f"/proc/{pid}/status").splitlines())
    return {name: value.strip() for name, _, value in lines}


def _read_words(path: str) -> list[str]:
    try:
        return os.fsdecode(Path(path).read_bytes()).removesuffix("\0").split("\0")
    except OSError:
        return []


def read_command(pid: int) -> list[str]:
    return _read_words(f"/proc/{pid}/cmdline")


def read_environment(pid: int) -> dict[str, str]:
    """The variables that a process started with."""
    return dict(entry.partition("=")[::2] for entry in _read_words(f"/proc/{pid}/environ") if entry)


def available_bytes() -> int:
    """How much of the machine's memory is available."""
    words = read_text("/proc/meminfo").partition("MemAvailable:")[2].split()
    return int(words[0]) << 10 if words else 0


def boot_id() -> str:
    return read_text("/proc/sys/kernel/random/boot_id")


def pid_namespace(pid: int | None = None) -> int:
    try:
        return int(os.readlink(f"/proc/{pid or 'self'}/ns/pid").strip("pid:[]"))
    except (OSError, ValueError):
        return 0


def find_in_namespace(namespace: int, own_pid: int) -> int | None:
    """The pid that a process in a container has here."""
    for pid in all_pids():
        is_there = pid_namespace(pid) == namespace
        if is_there and read_status(pid).get("NSpid", "").split()[-1:] == [str(own_pid)]:
            return pid
    return None
