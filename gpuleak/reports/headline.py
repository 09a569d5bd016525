"""The verdict on a whole run, in the words that every report starts with."""

from collections import Counter
from collections.abc import Iterator, Sequence

from gpuleak.diagnosis.model import CLEAN, LEAK, MISUSE, UNDECIDED, Diagnosis, Finding
from gpuleak.reports import wording
from gpuleak.reports.model import Headline
from gpuleak.system.units import format_bytes, format_exit
from gpuleak.trace.model import UNFINISHED

_MEMORIES = {"device": "device memory", "address-space": "address space"}


def run_headline(diagnosis: Diagnosis) -> Headline:
    verdict, additions = diagnosis.verdict, tuple(_additions(diagnosis))
    leading = _with_verdict(diagnosis, verdict)
    if not leading:
        return Headline(*_without_findings(diagnosis), additions)
    if len(leading) == 1:
        return Headline(verdict.upper(), wording.headline(leading[0]), additions, leading[0].id)
    if verdict == MISUSE:
        return Headline(verdict.upper(), _wrong_calls(leading), additions)
    text = f"{total(leading)} in {len(leading):,} {'leaks' if verdict == LEAK else 'findings'}"
    # The growth is the device's, and a share beside other amounts would seem to be theirs too.
    if verdict == LEAK and all(
        each.memory == "device" and _has_own_bytes(each) for each in leading
    ):
        text += wording.share(sum(each.share_of_growth or 0 for each in leading))
    return Headline(verdict.upper(), text, additions)


def total(findings: Sequence[Finding]) -> str:
    """The findings' sum in words: bytes for each kind of memory, and a count of what has none.

    The device's memory comes first.
    """
    sizes: Counter[str] = Counter()
    counts: Counter[str] = Counter()
    for each in findings:
        if _has_own_bytes(each):
            sizes[each.memory] += each.size_bytes
        else:
            counts[each.holds] += each.count
    parts = [
        f"{format_bytes(sizes[memory])} of {_MEMORIES.get(memory, f'{memory} memory')}"
        for memory in sorted(sizes, key=lambda memory: (memory != "device", memory))
    ]
    parts += (wording.counted(count, wording.kind_noun(kind)) for kind, count in counts.items())
    return wording.listed(parts)


def _has_own_bytes(finding: Finding) -> bool:
    """Whether a finding's bytes can be added to others'.

    A registration of live device memory spans bytes that are its allocation's.
    """
    is_span = (finding.kind, finding.memory) == ("registration-pile-up", "device")
    return bool(finding.size_bytes) and not is_span


def _with_verdict(diagnosis: Diagnosis, verdict: str) -> list[Finding]:
    return [each for each in diagnosis.findings if each.verdict == verdict]


def _wrong_calls(misuses: Sequence[Finding]) -> str:
    calls = wording.counted(sum(each.count for each in misuses), "wrong call")
    return f"{calls} in {wording.counted(len(misuses), 'place')}"


def _without_findings(diagnosis: Diagnosis) -> tuple[str, str]:
    if diagnosis.verdict == CLEAN and diagnosis.selection:
        return "NO LEAK", f"nothing piles up in this part: {diagnosis.selection}"
    if diagnosis.verdict == CLEAN:
        calls = wording.counted(diagnosis.call_count, "traced call")
        if diagnosis.launch_count:
            calls += f" and {diagnosis.launch_count:,} launch{'es' * (diagnosis.launch_count > 1)}"
        return "NO LEAK", f"nothing piles up in {calls}{' since the attach' * diagnosis.attached}"
    if not (diagnosis.call_count or diagnosis.launch_count) and diagnosis.attached:
        return "NOT SEEN", "gpuleak saw no GPU memory call while it was attached"
    if not (diagnosis.call_count or diagnosis.launch_count):
        return "NOT SEEN", "gpuleak saw none of this job's GPU memory"
    if diagnosis.gaps == (UNFINISHED,):
        return "INCOMPLETE", "nothing has piled up so far, and the job had not ended"
    if diagnosis.exit_status and not diagnosis.gaps:
        ending = format_exit(diagnosis.exit_status)
        return "INCOMPLETE", f"nothing piled up before the command {ending}"
    return "INCOMPLETE", "nothing piles up in the part that was seen, but some was not"


def _reclaimed(diagnosis: Diagnosis) -> str:
    if not diagnosis.reclaimed_bytes:
        return "gpuleak reclaimed nothing."
    text = f"gpuleak reclaimed {format_bytes(diagnosis.reclaimed_bytes)}."
    if any(each.reclaimed_bytes for each in diagnosis.failing):
        return f"{text} The job depends on that: without it, the leak is back."
    return text


def _additions(diagnosis: Diagnosis) -> Iterator[str]:
    verdict = diagnosis.verdict
    if diagnosis.failed_allocations or any(each.failed_allocation for each in diagnosis.findings):
        # Frameworks catch the error, empty their pool and try again.
        yield f"The job ran out of memory{', and went on' * (diagnosis.exit_status == 0)}."
    if diagnosis.reclaiming:
        yield _reclaimed(diagnosis)
    if verdict == LEAK and (misuses := _with_verdict(diagnosis, MISUSE)):
        yield f"Also misuse: {_wrong_calls(misuses)}."
    if verdict == UNDECIDED:
        yield "This run cannot tell whether that is a leak."
    elif undecided := _with_verdict(diagnosis, UNDECIDED):
        yield f"Also undecided: {total(undecided)}."
    if verdict != LEAK and (pools := diagnosis.unseen_pools):
        owners = wording.listed([f"{name}'s" for name in pools])
        yield f"gpuleak did not see inside {owners} pool{'s' * (len(pools) > 1)}."
