"""What `gpuleak fix` prints."""

from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.model import UNDECIDED
from gpuleak.diagnosis.remedies.trials import Trial, best
from gpuleak.reports import wording
from gpuleak.system.units import escape_controls, format_bytes, format_duration


def _cells(trial: Trial) -> list[str]:
    if trial.diagnosis is None:
        return [escape_controls(trial.setting or "as it is"), "-", "-", "-", "-", trial.result]
    growth = trial.lasting_growth_bytes
    return [
        escape_controls(trial.setting or "as it is"),
        "-" if growth is None else format_bytes(growth),
        format_bytes(trial.leaked_bytes),
        format_duration(trial.seconds),
        "limit" if trial.timed_out else str(trial.exit_status),
        trial.result,
    ]


def trial_lines(trials: Sequence[Trial]) -> Iterator[str]:
    first = trials[0].diagnosis
    if first and first.simulated:
        yield f"SIMULATED  {wording.SIMULATED}"
    yield from first.caveats if first else ()
    for finding in trials[0].suspects[:3]:
        yield f"{finding.verdict.upper()}  {finding.summary}: {wording.holding(finding.holder)}"
    rows = [["Setting", "Growth", "Leaked", "Time", "Exit", "Result"], *map(_cells, trials)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for setting, *figures, result in rows:
        middle = (cell.rjust(width) for cell, width in zip(figures, widths[1:], strict=False))
        yield "  ".join([setting.ljust(widths[0]), *middle, result])
    yield ""
    if winner := best(trials):
        yield "Run it like this:"
        yield f"  {winner.line}"
    elif first and first.failing:
        yield (
            "No setting stopped it."
            if trials[1:]
            else "No setting was tried. Name your own with --try."
        )
        yield from (advice for finding in first.failing[:3] for advice in finding.advice)
    elif first and first.verdict == UNDECIDED:
        yield "These runs cannot tell whether the job leaks."
        yield from dict.fromkeys(e.reason for e in first.findings if e.verdict == UNDECIDED)
    else:
        yield "Nothing was tried, since no leak was seen."
        yield from first.gaps if first else ()
