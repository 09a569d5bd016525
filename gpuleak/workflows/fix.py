"""Runs a job under each remedy in turn, to see which ones work."""

import re
import shlex
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.model import Finding
from gpuleak.diagnosis.reclaiming import reclaim_options, without_reclaimed
from gpuleak.diagnosis.remedies.matching import MCA_PREFIX, launcher_form
from gpuleak.diagnosis.remedies.trials import OVERRIDDEN, Trial, judge_trial, untried
from gpuleak.errors import GpuleakError
from gpuleak.launch.launchers import is_mpi_launcher
from gpuleak.system.units import format_duration
from gpuleak.system.vendors import Simulation
from gpuleak.trace.model import Trace
from gpuleak.workflows.progress import progress
from gpuleak.workflows.run import run_job

_FORMS = (
    (r"(?:(?:-x|-genv|-env|export)\s+)?([A-Za-z_]\w*)=(.*)", ""),
    (r"-g?env\s+([A-Za-z_]\w*)\s+(.*)", ""),
    (r"--?mca\s+(\w+)\s+(.*)", MCA_PREFIX),
)
_SHOWN_OUTPUT_BYTES = 400


class Candidate(NamedTuple):
    """A setting to try."""

    variable: str
    value: str


def parse_candidate(text: str) -> Candidate:
    for pattern, prefix in _FORMS:
        if match := re.fullmatch(pattern, text.strip(), re.ASCII):
            return Candidate(prefix + match[1], match[2])
    raise GpuleakError(f"--try `{text}` is not a setting. Write NAME=VALUE or '--mca NAME VALUE'.")


@dataclass
class Fixer:
    """Runs one job again and again, each time under another setting."""

    command: Sequence[str]
    simulate: Simulation
    limit_s: float | None
    journal_parent: Path | None
    say: Callable[[str], None]

    def trials(
        self,
        own: Sequence[Candidate],
        most_remedies: int,
        reclaim_from: Sequence[str] | None = None,
    ) -> Iterator[Trial]:
        """Runs the job as it is, and then under each candidate, and last under reclaiming.

        Stops early if it is interrupted.
        """
        reclaims = reclaim_from is not None
        self.say(
            f"at most {1 + len(own) + most_remedies + reclaims} runs: the job as it is, {len(own)} "
            f"setting(s) of yours, {'reclaiming, ' * reclaims}and up to {most_remedies} remedies"
        )
        first, trace = self._run("run 1", None, {}, None)
        yield first
        if trace is None or not first.suspects:
            return
        offered = dict.fromkeys(filter(None, (each.reclaim_option for each in first.suspects)))
        if offered and not reclaims:
            self.say(f"to try reclaiming too, add {' '.join(offered)}")
        remedies = list(dict.fromkeys(_remedies(first.suspects)))
        if len(remedies) > most_remedies:
            self.say(f"leaving out {len(remedies) - most_remedies} remedies; raise --max-remedies")
        candidates = list(dict.fromkeys([*remedies[:most_remedies], *own]))
        settings = next((each.settings for node in trace.nodes for each in node.processes), {})
        runnable = [each for each in candidates if not self._is_set_by_command(each)]
        count = len(runnable) + reclaims
        self.say(f"{count} more run(s), of about {format_duration(first.seconds)} each")
        for candidate in candidates:
            if candidate in runnable:
                label = f"run {runnable.index(candidate) + 2} of {count + 1}"
                yield self._run(label, candidate, settings, first)[0]
            else:
                yield untried(launcher_form(*candidate, self.command, settings), OVERRIDDEN)
        if reclaims:
            yield self._run(f"run {count + 1} of {count + 1}", None, {}, first, reclaim_from)[0]

    def _is_set_by_command(self, candidate: Candidate) -> bool:
        """Whether the command sets that variable itself.

        Open MPI refuses to start when a parameter is given twice.
        """
        name = re.escape(candidate.variable)
        parameter = re.escape(candidate.variable.removeprefix(MCA_PREFIX))
        forms = rf"(?<![\w]){name}=|-g?env {name} |mca {parameter} "
        return re.search(forms, " ".join(self.command)) is not None

    def _run(
        self,
        label: str,
        candidate: Candidate | None,
        settings: dict[str, str],
        first: Trial | None,
        reclaim_from: Sequence[str] | None = None,
    ) -> tuple[Trial, Trace | None]:
        """Runs one trial. What runs is exactly the line that is then offered."""
        setting = launcher_form(*candidate, self.command, settings) if candidate else ""
        command, variables, line = list(self.command), {}, shlex.join(self.command)
        if reclaim_from is not None:
            setting = reclaim_options(reclaim_from)
            simulation = " --simulate" * bool(self.simulate)
            simulation += f"-vendor {self.simulate}" * isinstance(self.simulate, str)
            line = f"gpuleak run {setting}{simulation} -- {line}"
        elif setting.startswith("-"):
            after = 1 + next(at for at, word in enumerate(command) if is_mpi_launcher(word))
            command[after:after] = shlex.split(setting)
            line = shlex.join(command)
        elif candidate:
            variables, line = {candidate.variable: candidate.value}, f"{setting} {line}"
        self.say(f"{label}: {setting or 'as it is'}")
        with tempfile.TemporaryFile() as output, progress(label, self.say):
            outcome = run_job(
                command,
                None,
                simulate=self.simulate,
                journal_parent=self.journal_parent,
                variables=variables,
                limit_s=self.limit_s,
                job_output=output,
                reclaim_from=reclaim_from,
            )
            output.seek(max(output.seek(0, 2) - _SHOWN_OUTPUT_BYTES, 0))
            last_lines = output.read().decode(errors="replace").strip().splitlines()[-3:]
        if outcome.was_interrupted:
            raise KeyboardInterrupt
        if outcome.exit_status and not outcome.timed_out:
            for last_line in last_lines:
                self.say(f"{label} printed: {last_line}")
        diagnosis = diagnose(without_reclaimed(outcome.trace)) if outcome.trace else None
        # A script may set the variable itself, which only the job's own environment shows.
        seen = diagnosis.settings.get(candidate.variable) if diagnosis and candidate else None
        was_overridden = candidate is not None and seen is not None and seen != candidate.value
        trial = Trial(
            setting, line, diagnosis, outcome.seconds, outcome.exit_status, "", outcome.timed_out
        )
        result = OVERRIDDEN if was_overridden else judge_trial(trial, first)
        return trial._replace(result=result), outcome.trace


def _remedies(findings: Sequence[Finding]) -> Iterator[Candidate]:
    for finding in findings:
        yield from (Candidate(each.variable, each.value) for each in finding.remedies)
