"""Failed calls. They change nothing, and are kept as evidence."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak.journal.events import Call, CallType
from gpuleak.ledger.graph import Reference
from gpuleak.ledger.holdings import Site
from gpuleak.ledger.process import ADDRESSED, ProcessState, table_of
from gpuleak.ledger.state import LedgerState

MOST_EXAMPLES = 4


class Evidence(NamedTuple):
    """What the ledger knew of the thing that a failed call was about."""

    situation: str
    site: Site
    """The earlier call that explains it."""
    kind: str
    memory: str


class FailureKey(NamedTuple):
    site: Site
    type: CallType
    result: int
    evidence: Evidence | None


@dataclass(slots=True)
class Failure:
    count: int = 0
    examples: list[Call] = field(default_factory=list)


@dataclass
class Failures:
    """The failed calls so far, grouped, with the first few of each group."""

    by_key: dict[FailureKey, Failure] = field(default_factory=dict)

    def add(self, call: Call, evidence: Evidence | None) -> bool:
        """Counts a failed call, and returns whether it was kept as an example."""
        key = FailureKey(Site(call.process, call.stack), call.type, call.result, evidence)
        failure = self.by_key.setdefault(key, Failure())
        failure.count += call.repeats
        if is_example := len(failure.examples) < MOST_EXAMPLES:
            failure.examples.append(call)
        return is_example


def _about(situation: str, reference: Reference) -> Evidence:
    return Evidence(situation, reference.site, reference.kind, reference.memory)


def may_have_evidence(call: CallType) -> bool:
    return call.action == "release" or call.kind == "ipc-mapping"


def explain_failure(ledger: LedgerState, call: Call) -> Evidence | None:
    process, kind, action = ledger.processes[call.process], call.type.kind, call.type.action
    if action == "release" and kind != "context":
        return explain_release(process, call)
    if (kind, action) == ("ipc-mapping", "export"):
        target = process.containing(call.handle)
        return (
            _about("not-exportable", target) if target and target.kind != "device-memory" else None
        )
    source = ledger.exports.get(call.related)
    if (kind, action) == ("ipc-mapping", "acquire") and source and source.owner_state != "live":
        return Evidence(
            f"owner-{source.owner_state}", source.last_seen[0], "device-memory", "device"
        )
    return None


def explain_release(process: ProcessState, call: Call) -> Evidence | None:
    table = table_of(call.type)
    if target := process.get(table, call.handle):
        return _about("still-open", target)
    if table == ADDRESSED and (target := process.containing(call.handle)):
        return _about("inside", target)
    if call.type.kind == "host-registration":
        for start, _, other_table in process.registrations_over(call.handle):
            if other_table == table and (target := process.get(table, start)):
                return _about("inside", target)
    if earlier := process.released.get((table, call.handle)):
        situation = "released-before" if earlier.how == "call" else "scope-gone"
        site = Site(call.process, earlier.stack)
        return Evidence(situation, site, earlier.reference.kind, earlier.reference.memory)
    if call.type.kind == "host-registration":
        newest = (
            each[-1] for (name, _), each in reversed(process.references.items()) if name == table
        )
        if target := next(newest, None):
            return _about("other-address", target)
    return None
