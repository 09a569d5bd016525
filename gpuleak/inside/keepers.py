"""Finds what keeps the suspect blocks alive, while the program stands still."""

import bisect
import collections
import contextlib
import gc
import itertools
import operator
import re
import sys
import time
from collections.abc import Sequence
from types import ModuleType

from gpuleak.inside.buffers import Reader, Readers, without_overrides
from gpuleak.inside.classes import attributes_of, is_a, name_of
from gpuleak.inside.frames import may_be_undoing_graphs, running_frames, variables_of
from gpuleak.inside.hook import Hook, as_fields
from gpuleak.inside.pause import Pause, PauseEndedError, pausing
from gpuleak.inside.steps import Wording
from gpuleak.inside.walk import Walk, parents_among, with_all_referrers

_LONGEST_S = 1.5
"""Of the processor's time, so that a busy machine loses no path."""
_LONGEST_CYCLE = 32
_MOST_SHAPES = 2
_LENGTH = re.compile(r"\[\d+\]")
CYCLE, UNNAMED = "a reference cycle", "a running expression or native code"

Roots = dict[int, tuple[str, object]]
"""A label and the object, by its id."""


def run(hook: Hook) -> None:
    deadline_s, samples = time.monotonic() + _LONGEST_S, None
    while time.monotonic() < deadline_s:
        # The first look only spares the program a pause in vain.
        if not may_be_undoing_graphs():
            # Suppressed innermost: thrown into a generator, it would keep tensors in a cycle.
            with pausing(hook) as pause, without_overrides(), contextlib.suppress(PauseEndedError):
                if not may_be_undoing_graphs():
                    samples = samples or hook.samples()
                    _Search(hook, pause, samples).explain()
                    return
        time.sleep(0.001)


class _Search:
    """One search for the objects that have the sampled blocks."""

    def __init__(self, hook: Hook, pause: Pause, samples: bytes) -> None:
        self._hook = hook
        figures = memoryview(samples).cast("Q").tolist()
        self._samples = sorted(zip(figures[1::3], figures[2::3], figures[::3], strict=True))
        self._starts = [address for address, _, _ in self._samples]
        self._found: dict[int, tuple[object, str]] = {}
        """By the sample's index: the object that has it, and what that holds."""
        self._walk = Walk(Readers(hook, pause), self._visit, time.thread_time() + _LONGEST_S)
        self._roots: Roots = {}
        self._unreached: list[object] = []

    def _unfound_at(self, address: int) -> list[int]:
        at = bisect.bisect(self._starts, address) - 1
        # A pool's block and the driver's, or an array on two devices, may start together.
        return [
            index
            for index in range(bisect.bisect_left(self._starts, self._starts[at]), at + 1)
            if index not in self._found and address - self._starts[at] < self._samples[index][1]
        ]

    def _visit(self, item: object, reader: Reader) -> bool:
        for index in self._unfound_at(reader.address(item)):
            self._found[index] = item, reader.describe(item)
        return len(self._found) == len(self._samples) or self._walk.is_late

    def _spread(self, roots: Sequence[tuple[str, object]]) -> None:
        for label, value in roots:
            self._roots.setdefault(id(value), (label, value))
        self._walk.spread(value for _, value in roots)

    def explain(self) -> None:
        if not self._samples:
            return
        walk, wrappers = self._walk, self._walk.wrappers
        try:
            self._search()
            self._report(self._paths())
        finally:
            # These refer to each other, and nothing may wait for the collector.
            vars(walk).clear()
            vars(self).clear()
            # Last, since freeing a tensor lets go of the GIL.
            wrappers.clear()

    def _paths(self) -> dict[int, list[str]]:
        chains = self._walk.chains_to([item for item, _ in self._found.values()])
        return dict(zip(self._found, map(self._path, chains), strict=True))

    def _search(self) -> None:
        walk, frames = self._walk, running_frames()
        modules = {
            name: attributes_of(each)
            for name, each in list(sys.modules.items())
            if type(name) is str and is_a(each, ModuleType)
        }
        # Every function leads to its module, and so to everything. The user's own names go first.
        walk.seen.update(map(id, (sys.modules, *sys.modules.values(), *modules.values())))
        own = [each for frame in frames for each in variables_of(self._hook, frame)]
        main = modules.pop("__main__", {})
        self._spread([(f"global {name}", value) for name, value in main.items()] + own)
        if not walk.is_over:
            self._search_upwards()
        if not walk.is_over:
            self._spread(
                [(f"{name}.{key}", e) for name in modules for key, e in modules[name].items()]
            )
        if not walk.is_over:
            self._search_arrays()
        if not walk.is_over:
            self._search_the_unreached()

    def _search_arrays(self) -> None:
        self._walk.spread_through_arrays([value for _, value in self._roots.values()])

    def _search_upwards(self) -> None:
        """Finds small garbage from its blocks, which spares it the walk through every module."""
        walk = self._walk
        candidates = walk.frameworks_objects(gc.get_objects())
        owners = [item for item, reader in candidates if self._unfound_at(reader.address(item))]
        count = len(owners)
        # PyTorch keeps a saved tensor's Python object, though nothing in Python refers to it.
        if len(found := with_all_referrers(owners, walk.seen)) > count:
            # What no object refers to is no garbage, and may be in an array.
            if len(parents_among(found, set(map(id, found)))) < len(found):
                self._search_arrays()
            self._unreached += found
            walk.spread(self._unreached)

    def _search_the_unreached(self) -> None:
        """Looks in garbage, and in what no variable names."""
        walk = self._walk
        own = {*map(id, walk.levels), *map(id, vars(walk).values()), *map(id, vars(self).values())}
        own.update(map(id, (*self._roots.values(), *walk.hidden.values(), *self._found.values())))
        walk.seen |= own
        # Without a closure, which would be among the objects and refer to them all.
        objects = gc.get_objects()
        are_seen = map(walk.seen.__contains__, map(id, objects))
        self._unreached += itertools.compress(objects, map(operator.not_, are_seen))
        del objects, are_seen
        # The frameworks' objects come last, so that a graph that has saved one gets to it first.
        walk.spread(walk.other_objects(self._unreached))
        walk.spread(self._unreached)

    def _path(self, chain: list[object]) -> list[str]:
        wording = Wording(self._hook, self._walk.hidden)
        if id(chain[0]) not in self._roots:
            label, chain = self._rootless(chain)
            return [label, *wording.steps(chain)] if len(chain) > 1 else []
        steps = [self._roots[id(chain[0])][0], *wording.steps(chain)]
        # The error that ended the program keeps what were the variables of its frames.
        if steps[0].startswith("sys.last_"):
            return steps[max((at for at, e in enumerate(steps) if " local " in e), default=0) :]
        return steps

    def _rootless(self, chain: list[object]) -> tuple[str, list[object]]:
        """Extends a chain backwards until it has gone round a cycle, or nothing refers to it."""
        for _ in range(_LONGEST_CYCLE):
            parent = parents_among(self._unreached, [id(chain[0])]).get(id(chain[0]))
            if parent is None or self._walk.is_late:
                break
            is_closed = any(each is parent for each in chain)
            chain = [parent, *chain]
            # An object's dictionary is named after that object.
            if is_closed and type(parent) is not dict:
                return CYCLE, chain
        return UNNAMED, chain

    def _report(self, paths: dict[int, list[str]]) -> None:
        """Gives each site the path that most of its samples have."""
        by_site = collections.defaultdict(list)
        for index, (_, _, site) in enumerate(self._samples):
            by_site[site].append(index)
        for site, indexes in by_site.items():
            found = [each for each in indexes if paths.get(each)]
            if 2 * len(found) < len(indexes):
                if not self._walk.is_late:
                    self._hook.keeper(site, as_fields([""]))
                continue
            shapes = {each: _LENGTH.sub("", " ".join(paths[each])) for each in found}
            usual, _ = collections.Counter(shapes.values()).most_common(1)[0]
            alike = [each for each in found if shapes[each] == usual]
            contents = list(dict.fromkeys(self._found[each][1] for each in alike))
            text = ", ".join(contents[:_MOST_SHAPES]) + ", ..." * (len(contents) > _MOST_SHAPES)
            text = text or name_of(type(self._found[alike[0]][0]))
            self._hook.keeper(site, as_fields([text, *paths[alike[0]]]))
