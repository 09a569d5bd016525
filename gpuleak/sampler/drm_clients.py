"""Each process's device memory, as the kernel shows it in the fdinfo of its DRM files."""

import os
import re
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gpuleak.system import procfs

_UNITS = {"": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
# amdgpu calls the device's memory vram, xe vram0 and so on, and i915 local0.
_FIGURE = re.compile(r"^drm-(memory|total)-(?:vram|local)\d*:\s*(\d+) ?([KMG]iB|)$", re.M)
_LONGEST_PAUSE_S = 5.0


class _Search(NamedTuple):
    """What a look through one process's descriptors found, and when the next is due."""

    descriptors: list[str]
    first_s: float
    next_s: float


class DrmClients:
    """Follows the processes that this user may look at."""

    def __init__(self, proc: Path) -> None:
        self._proc = proc
        self._searches: dict[int, _Search] = {}

    def charges(self, address: str) -> dict[int, int]:
        """The bytes by pid on one device. Memory that is shared counts for each that has it."""
        self._search()
        charges: Counter[int] = Counter()
        seen = set()
        # A parent comes before the child that inherited its descriptor.
        for pid, search in sorted(self._searches.items()):
            for descriptor in search.descriptors:
                text = procfs.read_text(f"{self._proc}/{pid}/fdinfo/{descriptor}")
                client = _field(text, "drm-client-id") or (pid, descriptor)
                if _field(text, "drm-pdev") == address and client not in seen:
                    seen.add(client)
                    charges[pid] += _device_bytes(text)
        return dict(+charges)

    def _search(self) -> None:
        """Looks again less often as a process gets older, since a node may have thousands."""
        now_s, searches = time.monotonic(), {}
        for pid in map(int, filter(str.isdecimal, os.listdir(self._proc))):
            search = self._searches.get(pid, _Search([], now_s, now_s))
            if search.next_s <= now_s:
                pause_s = min((now_s - search.first_s) / 4, _LONGEST_PAUSE_S)
                search = _Search(self._drm_descriptors(pid), search.first_s, now_s + pause_s)
            searches[pid] = search
        self._searches = searches

    def _drm_descriptors(self, pid: int) -> list[str]:
        folder = f"{self._proc}/{pid}/fd"
        try:
            names = os.listdir(folder)
        except OSError:
            return []
        return [name for name in names if _target_of(f"{folder}/{name}").startswith("/dev/dri/")]


def _target_of(link: str) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""


def _field(text: str, name: str) -> str | None:
    match = re.search(rf"^{name}:\s*(\S+)", text, re.M)
    return match and match[1]


def _device_bytes(text: str) -> int:
    """amdgpu may give both figures, of which `memory` is what is really on the device."""
    sums: Counter[str] = Counter()
    for name, number, unit in _FIGURE.findall(text):
        sums[name] += int(number) * _UNITS[unit]
    return sums.get("memory", sums["total"])
