"""Figures and text as people read and type them."""

import re
import signal
import unicodedata
from collections.abc import Iterable

MIB = 1 << 20


def format_bytes(size: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if abs(size) < 1023.5 or unit == "TiB":
            break
        size /= 1024
    has_fraction = unit != "B" and abs(size) < 99.95 and round(size, 1) != round(size)
    return f"{size:.{int(has_fraction)}f} {unit}"


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.{int(seconds < 9.95)}f} s"


def format_ranges(numbers: Iterable[int]) -> str:
    """Such as 0-3,7."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def format_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def inert(text: str) -> str:
    """Spells out what a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter)[0] in "CZ" and letter != " " else letter
        for letter in text
    )


def log_safe(line: str) -> str:
    """Also disarms what a CI runner would obey in its log."""
    return re.sub(r"^(\s*)::", r"\1\\::", inert(line)).replace("##[", "##\\[")


_NUMBER = r"(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d[\d_]{0,24}\.?\d*|\.\d+)(e[+-]?\d{1,2})?"
_SECONDS = {
    "ms": 1e-3,
    "": 1,
    "s": 1,
    "sec": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "hour": 3600,
    "d": 86400,
}


def _split(text: str) -> tuple[float, str] | None:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.strip().lower(), re.ASCII)
    if match is None or len(text) > 64:
        return None
    return float(re.sub("[,_]", "", match[1]) + (match[2] or "")), match[3]


def parse_seconds(text: str) -> float | None:
    parts = _split(text)
    return parts[0] * _SECONDS[parts[1]] if parts and parts[1] in _SECONDS else None


def parse_bytes(text: str) -> int | None:
    """MiB and a bare M count in 1024s, as GPU tools do. MB counts in 1000s."""
    parts = _split(text)
    unit = re.fullmatch(r"(?:([kmgt])(i?))?(b|bytes?|)", parts[1]) if parts else None
    if parts is None or unit is None:
        return None
    base = 1000 if unit[3] and not unit[2] else 1024
    return round(parts[0] * int(base ** " kmgt".index(unit[1] or " ")))


def parse_rate(text: str) -> float | None:
    """Bytes a second, from such as 10MiB/s or 1GiB/h."""
    size, _, per = text.partition("/")
    size_bytes, seconds = parse_bytes(size), parse_seconds(f"1{per.strip()}")
    return None if size_bytes is None or not seconds else size_bytes / seconds


def parse_ranges(text: str) -> frozenset[int] | None:
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,7})\s*(?:-\s*(\d{1,7})\s*)?", part)
        if match is None or int(match[2] or match[1]) < int(match[1]):
            return None
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return frozenset(numbers)


def parse_count(text: str) -> int | None:
    parts = _split(text)
    return int(parts[0]) if parts and not parts[1] and parts[0].is_integer() else None


def nearest_size(text: str) -> str:
    """A valid size that looks like a mistyped one."""
    number = re.search(r"\d+([.,]\d+)?", text)
    unit = re.search(r"\d\s*([kmgt])", text, re.I)
    return f"{number[0].replace(',', '.') if number else 64}{unit[1].upper() if unit else 'M'}iB"
