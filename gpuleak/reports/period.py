"""When a run took place, for lining it up with logs."""

from gpuleak.diagnosis.model import Diagnosis
from gpuleak.system.units import format_date


def period(diagnosis: Diagnosis) -> str:
    """The text of the `When` line, such as "2026-03-01 14:00:05 to 16:12:40 UTC"."""
    start, end = format_date(diagnosis.start_unix_s), format_date(diagnosis.end_unix_s)
    day = start.split()[0]
    return f"{start.removesuffix(' UTC')} to {end.removeprefix(f'{day} ')}"
