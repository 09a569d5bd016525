"""Suppressions in LeakSanitizer's style: one `type:pattern` a line."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gpuleak.diagnosis.model import BOUNDED, LEAK, MISUSE, Finding
from gpuleak.diagnosis.stacks import spelling
from gpuleak.diagnosis.stacks.libraries import DERIVED_FROM
from gpuleak.errors import GpuleakError
from gpuleak.system.units import escape_controls

_COMMENT = re.compile(r"(^|\s)#.*")
# What a report puts before a holder. The next run's ranks and pids may differ.
_LABEL_AND_PROCESSES = re.compile(
    r"([A-Z][a-z]+ (by|at|used) )?((and )?(ranks? [\d,-]+|pids? \d+(, \d+)*|\d+ more) )*"
)


class Suppression(NamedTuple):
    """One line of a suppressions file."""

    type: str
    pattern: str
    origin: str
    """Its file and line."""

    def covers(self, finding: Finding) -> bool:
        """Whether it excuses the whole finding."""
        is_of_type = (finding.verdict == MISUSE) == (self.type == MISUSE)
        if not is_of_type or finding.verdict == BOUNDED:
            return False
        return any(_matches(self.pattern, name) for name in _names(finding)) or _is_printed(
            self.pattern, finding
        )


def find_covering(finding: Finding, suppressions: Sequence[Suppression]) -> list[Suppression]:
    """The suppressions that excuse a finding.

    Those are the ones that match it as a whole, or else those that together name all its call
    paths.
    """
    if whole := [each for each in suppressions if each.covers(finding)]:
        return whole
    by_pattern = {each.pattern: each for each in suppressions if each.type == LEAK}
    found = [by_pattern.get(f"^{path_id}$") for path_id in finding.path_ids]
    return list(filter(None, found)) if all(found) else []


def _names(finding: Finding) -> Iterator[str]:
    yield from (finding.id, *finding.legacy_ids, finding.kind)
    for attribution in filter(None, (finding.holder, finding.owner)):
        yield from (attribution.library, DERIVED_FROM.get(attribution.library, attribution.library))
        for frame in attribution.stack:
            yield from filter(None, (frame.function, frame.file, frame.module))


def _is_printed(pattern: str, finding: Finding) -> bool:
    """Whether the pattern was pasted from what a report prints for the finding.

    Only a whole phrase counts, so that app.c:5 is not app.c:56. Folders may be left out.
    """
    pasted = " ".join(pattern.removeprefix("^").removesuffix("$").split())
    pasted = _LABEL_AND_PROCESSES.sub("", pasted, count=1)
    phrases = (" ".join(escape_controls(each).split()) for each in _phrases(finding) if each)
    return any(_matches(f"{start}{pasted}$", each) for each in phrases for start in "^/")


def _phrases(finding: Finding) -> Iterator[str]:
    """What reports print for its places and its holder."""
    frames = {e for each in finding.variants for e in (*each.holder_stack, *each.owner_stack)}
    for attribution in filter(None, (finding.holder, finding.owner)):
        frames.update(attribution.stack)
        yield from (spelling.library_and_place(attribution), spelling.library(attribution))
        for detail in filter(None, (attribution.version, attribution.component)):
            yield f"{attribution.library} {detail}"
        yield attribution.component or ""
        if attribution.site:
            yield spelling.short_function(attribution.site.function or "")
            callers = filter(
                None, (attribution.library, spelling.short_function(attribution.through or ""))
            )
            yield from (f"{each} {spelling.position(attribution.site)}" for each in callers)
    for frame in frames:
        yield from (spelling.position(frame), spelling.place(frame), spelling.stack_line(frame))
        yield from (spelling.source_line(frame), spelling.address(frame))


def _matches(pattern: str, name: str) -> bool:
    """Whether a pattern matches any part of a name.

    `*` is any text, and ^ and $ tie it to the ends.
    """
    parts = pattern.removeprefix("^").removesuffix("$").split("*")
    if pattern.startswith("^"):
        if not name.startswith(parts[0]):
            return False
        if len(parts) == 1:
            return name == parts[0] or not pattern.endswith("$")
        name = name[len(parts.pop(0)) :]
    if pattern.endswith("$"):
        if not name.endswith(parts[-1]):
            return False
        name = name[: len(name) - len(parts.pop())]
    for part in parts:
        if (at := name.find(part)) < 0:
            return False
        name = name[at + len(part) :]
    return True


def parse_suppressions(text: str, file_name: str) -> Iterator[Suppression]:
    for number, line in enumerate(text.splitlines(), 1):
        line, origin = _COMMENT.sub("", line).strip(), f"{file_name}:{number}"
        if not line:
            continue
        word, colon, pattern = (part.strip() for part in line.partition(":"))
        if word.lower() not in (LEAK, MISUSE) or not pattern:
            nearest = difflib.get_close_matches(word.lower(), (LEAK, MISUSE), 1, 0.5)
            # leaky.c:5 and leaks::add are patterns that lack a type.
            is_type = nearest and colon and word.isalpha() and not pattern.startswith(":")
            example = f"{nearest[0]}:{pattern or 'PATTERN'}" if is_type else f"leak:{line}"
            raise GpuleakError(f"{origin}: `{line}` is no suppression. Did you mean `{example}`?")
        yield Suppression(word.lower(), pattern, origin)


def suppressions_for(findings: Iterable[Finding]) -> str:
    """The text of a suppressions file that excuses these findings.

    It goes by call path, which survives rebuilds. A helper's name or id would cover all its
    callers.
    """
    lines = []
    for finding in findings:
        site = (finding.owner or finding.holder).site
        where = f" in {site.function}" if site and site.function else ""
        lines.append(
            escape_controls(f"# {finding.kind}, {finding.holder.library}{where}: {finding.summary}")
        )
        word = MISUSE if finding.verdict == MISUSE else LEAK
        lines += (f"{word}:^{each}$" for each in finding.path_ids or [finding.id])
    return "".join(f"{line}\n" for line in lines)
