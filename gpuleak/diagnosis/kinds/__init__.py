"""One module for each kind of finding. Its `find` gives a node's judged causes of that kind."""

from collections.abc import Callable, Iterator

from gpuleak.diagnosis.causes import JudgedCause
from gpuleak.diagnosis.kinds import (
    dead_owner,
    earlier,
    exports,
    fragmentation,
    imports,
    objects,
    pile_ups,
    pool_blocks,
    pool_reserve,
    registrations,
    stranded,
    stray_contexts,
    virtual,
)
from gpuleak.diagnosis.node_view import NodeView

KINDS: tuple[Callable[[NodeView], Iterator[JudgedCause]], ...] = (
    stranded.find,
    dead_owner.find,
    earlier.find,
    exports.find,
    imports.find,
    pile_ups.find,
    pool_blocks.find,
    fragmentation.find,
    registrations.find,
    virtual.find,
    objects.find,
    pool_reserve.find,
    stray_contexts.find,
)
