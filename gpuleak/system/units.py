"""Figures and text as people read and type them."""

import re
import signal
import unicodedata
from collections.abc import Iterable
from datetime import datetime, timezone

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


def format_date(unix_s: float) -> str:
    """A wall-clock time, in UTC as gpuleak's log has it."""
    return f"{datetime.fromtimestamp(unix_s, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"


def format_ranges(numbers: Iterable[int]) -> str:
    """Writes numbers as ranges, such as 0-3,7."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and number == runs[-1][1] + 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def format_exit(status: int) -> str:
    """How a command ended, in words that follow its name. A negative status is a signal."""
    if status >= 0:
        return f"exited with status {status}"
    names = {each.value: each.name for each in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def escape_controls(text: str) -> str:
    """Spells out what a terminal would obey or hide."""
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter)[0] in "CZ" and letter != " " else letter
        for letter in text
    )


def log_safe(line: str) -> str:
    """Escapes control characters, and also what a CI runner would obey in its log."""
    return re.sub(r"^(\s*)::", r"\1\\::", escape_controls(line)).replace("##[", "##\\[")


_NUMBER = r"(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d[\d_]{0,24}\.?\d*|\.\d+)(e[+-]?\d{1,2})?"
_SECONDS = {
    spelling: seconds
    for seconds, spellings in (
        (1e-3, "ms msec msecs millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (7 * 86400, "w wk wks week weeks"),
    )
    for spelling in spellings.split()
} | {"": 1}


def _split(text: str) -> tuple[float, str] | None:
    match = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.strip().lower(), re.ASCII)
    if match is None or len(text) > 64:
        return None
    return float(re.sub("[,_]", "", match[1]) + (match[2] or "")), match[3]


def parse_seconds(text: str) -> float | None:
    """Parses a length of time such as 90, 2 minutes or 1h30m. None if it is not one."""
    terms = [text] if _split(text) else re.split(r"(?<=[a-z])\s*(?=\d)", text.lower())
    total = 0.0
    for term in terms:
        parts = _split(term)
        # The 30 of 1h30 is not seconds.
        if parts is None or parts[1] not in _SECONDS or (len(terms) > 1 and not parts[1]):
            return None
        total += parts[0] * _SECONDS[parts[1]]
    return total


def parse_date(text: str) -> float | None:
    """Parses a date such as 2026-03-01 14:00 into Unix time. UTC, unless it has an offset."""
    if not re.match(r"\d{4}-\d\d-\d\d", text):
        return None
    try:
        date = datetime.fromisoformat(re.sub(r" ?(UTC|Z)$", "", text))
    except ValueError:
        return None
    return date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp()


def parse_bytes(text: str) -> int | None:
    """Parses a size. MiB and a bare M count in 1024s, as GPU tools do, and MB in 1000s."""
    parts = _split(text)
    unit = re.fullmatch(r"(?:([kmgt])(i?))?(b|bytes?|)", parts[1]) if parts else None
    if parts is None or unit is None:
        return None
    base = 1000 if unit[3] and not unit[2] else 1024
    return round(parts[0] * int(base ** " kmgt".index(unit[1] or " ")))


def parse_rate(text: str) -> float | None:
    """Parses a rate such as 10MiB/s, 1GiB per day or 1GiB/12h into bytes a second."""
    size, period = _split_rate(text)
    size_bytes, seconds = parse_bytes(size), _SECONDS.get(period.lower()) or parse_seconds(period)
    return None if size_bytes is None or not seconds else size_bytes / seconds


def _split_rate(text: str) -> tuple[str, str]:
    size, _, period = re.sub(r"(?i)\sper\s", "/", text).partition("/")
    return size, period.strip()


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


def nearest_size(text: str) -> str | None:
    """The valid size that a mistyped one means, if that is beyond doubt."""
    match = re.fullmatch(r"(\d{1,24}(?:\.\d+|,\d\d?)?)\s*([a-z]*)", text.strip(), re.I | re.ASCII)
    if match is None:
        return None
    number, unit = match[1].replace(",", "."), match[2]
    if re.fullmatch(r"[kmgt](bi|ibs)|(meg|gig)s?|(ki|me|gi|te)bibytes?", unit, re.I):
        unit = f"{unit[0].upper()}iB"
    elif re.fullmatch(r"[kmgt]bs|(kilo|mega|giga|tera)bytes?", unit, re.I):
        unit = f"{unit[0].upper()}B"
    return None if parse_bytes(number + unit) is None else number + unit


def nearest_rate(text: str) -> str | None:
    """The valid rate that a mistyped one means. Its period is never guessed."""
    size, period = _split_rate(text)
    rate = f"{nearest_size(size)}/{period or 's'}"
    return None if parse_rate(rate) is None else rate
