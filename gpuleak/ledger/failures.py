"""Failed calls. They change nothing, and are kept as evidence."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak.journal.events import Call, CallType
from gpuleak.ledger.holdings import Site

_MOST_EXAMPLES = 4


class FailureKey(NamedTuple):
    site: Site
    type: CallType
    result: int


@dataclass(slots=True)
class Failure:
    count: int = 0
    examples: list[Call] = field(default_factory=list)


@dataclass
class Failures:
    by_key: dict[FailureKey, Failure] = field(default_factory=dict)

    def add(self, call: Call) -> bool:
        """Returns whether the call was kept as an example."""
        key = FailureKey(Site(call.process, call.stack), call.type, call.result)
        failure = self.by_key.setdefault(key, Failure())
        failure.count += 1
        if failure.count <= _MOST_EXAMPLES:
            failure.examples.append(call)
        return failure.count <= _MOST_EXAMPLES
