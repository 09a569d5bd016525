"""Memory whose owner has died, kept by a holder that goes on."""

from collections.abc import Iterator

from msgspec.structs import replace

from gpuleak.diagnosis.causes import JudgedCause, find_causes
from gpuleak.diagnosis.judge.dead_owners import judge_orphans
from gpuleak.diagnosis.kinds.stranded import HOLDERS, stranded_in
from gpuleak.diagnosis.model import LEAK, Finding
from gpuleak.diagnosis.node_view import NodeView

_ADVICE = "Have the holder notice that its peer has gone, and close what it imported from it."


def find(view: NodeView) -> Iterator[JudgedCause]:
    for name, (kinds, noun, _) in HOLDERS.items():
        for cause in find_causes(view, f"dead-owner-{name}", kinds, "orphaned reclaimed-orphaned"):
            if judgement := judge_orphans(cause):
                summary = f"{{bytes}} of a dead process {stranded_in(cause)} {{count}} {noun}"
                yield JudgedCause(cause, judgement, summary, (_ADVICE,))


def merge_earlier_exports(findings: list[Finding]) -> list[Finding]:
    """Merges into a dead owner's leak the finding that it was while the owner lived.

    The same mappings were then exports that piled up, and they count once.
    """
    for leak in [e for e in findings if e.kind.startswith("dead-owner") and e.verdict == LEAK]:
        for earlier in [each for each in findings if each.kind == "export-still-mapped"]:
            is_same = (earlier.holder.site, earlier.holder.processes) == (
                leak.holder.site,
                leak.holder.processes,
            )
            if is_same and earlier.size_bytes <= leak.size_bytes:
                share = max(leak.share_of_growth or 0, earlier.share_of_growth or 0) or None
                merged = replace(leak, share_of_growth=share)
                findings = [merged if e.id == leak.id else e for e in findings if e is not earlier]
    return findings
