"""A breadth-first search of the program's objects.

There may be a million, so each level's references are listed in bulk, and the parents are looked
for afterwards, of the few objects that matter.
"""

import gc
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import compress, filterfalse
from operator import not_
from typing import Any

from gpuleak.inside.buffers import Reader, Readers

_CHUNK = 512
_MOST_AT_ONCE = 1 << 14
_MOST_LEVELS_UP, _MOST_ABOVE = 6, 48
"""Each level up is a pass over all objects, which slows with the number that it looks for."""

_MOST_UNTRACKED_LEVELS = 3
_MOST_ENTRIES = 1 << 22

Visit = Callable[[object, Reader], bool]
"""Is shown each of a framework's objects, and returns whether the search is over."""


def parents_among(objects: Sequence[object], wanted: Collection[int]) -> dict[int, object]:
    """For each of those ids, the first of the objects that refers to it."""
    parents: dict[int, object] = {}
    left = set(wanted)
    for start in range(0, len(objects), _CHUNK):
        chunk = objects[start : start + _CHUNK]
        if not left:
            break
        if not left.isdisjoint(map(id, gc.get_referents(*chunk))):
            for each in chunk:
                found = left.intersection(map(id, gc.get_referents(each)))
                parents |= dict.fromkeys(found, each)
                left -= found
    return parents


def with_all_referrers(level: list[object], reachable: set[int]) -> list[object]:
    """Those objects and all that lead to them, if that is few and none is known to be reachable."""
    found: dict[int, object] = {}
    for _ in range(_MOST_LEVELS_UP):
        if len(found) + len(level) > _MOST_ABOVE or not reachable.isdisjoint(map(id, level)):
            break
        found.update(zip(map(id, level), level, strict=True))
        level.clear()
        if not found:
            break
        # From 3.13 the call lists the tuple of its own arguments too.
        wanted = tuple(found.values())
        own = {id(found), id(wanted), *found}
        level += [each for each in gc.get_referrers(*wanted) if id(each) not in own]
        del wanted
        if not level:
            return list(found.values())
    return []


def _untracked(objects: Iterable[object], kinds: set[int]) -> dict[int, object]:
    """Those of some types that the collector does not track, by their ids."""
    untracked = list(filterfalse(gc.is_tracked, objects))
    wanted = list(compress(untracked, map(kinds.__contains__, map(id, map(type, untracked)))))
    return dict(zip(map(id, wanted), wanted, strict=True))


def _arrays_of_objects(objects: Iterable[Any], array_type: Any) -> dict[int, object]:
    arrays = (each for each in objects if type(each) is array_type and each.dtype.kind == "O")
    return {id(each): each for each in arrays if 0 < each.size <= _MOST_ENTRIES}


def _entries_of(arrays: Iterable[Any]) -> list[tuple[object, str, object]]:
    """Each array, its label and an entry.

    NumPy releases an entry before it replaces it, and PyTorch lets go of the GIL in between. So
    only addresses are read, and those are looked for among the objects that are alive.
    """
    owners: dict[int, Any] = {}
    for each in arrays:
        if len(owners) < _MOST_ENTRIES:
            owners |= dict.fromkeys(memoryview(memoryview(each).tobytes()).cast("P"), each)
    objects = gc.get_objects()
    entries = list(compress(objects, map(owners.__contains__, map(id, objects))))
    del objects
    pairs = zip(map(owners.__getitem__, map(id, entries)), entries, strict=True)
    return [(array, f"ndarray[{array.size}]", entry) for array, entry in pairs]


class Walk:
    def __init__(self, readers: Readers, visit: Visit, deadline_s: float) -> None:
        self.seen: set[int] = set()
        self.levels: list[list[object]] = []
        self.hidden: dict[int, tuple[object, str]] = {}
        """For an object that native code keeps: the object that stands for that, and the edge."""
        self.wrappers: list[object] = []
        """Those objects themselves, some of which were made only for the walk."""
        self.is_over = False
        self._visit, self._deadline_s = visit, deadline_s
        self._roots: set[int] = set()
        self._untracked_parents: dict[int, object] = {}
        self._readers = readers
        self._kinds: set[int] = set()
        self._by_kind: dict[int, Reader] = {}

    @property
    def is_late(self) -> bool:
        return time.thread_time() > self._deadline_s

    def spread(self, roots: Iterable[object]) -> None:
        """Visits all that those lead to and that has not been seen."""
        level = self._unseen(roots)
        self._roots.update(map(id, level))
        self._spread_from(level)

    def spread_through_arrays(self, roots: Sequence[object]) -> None:
        """Goes on through NumPy's arrays of objects, from those roots and all that has been seen.

        The collector tracks no array, nor a dictionary or tuple that has nothing else. Looking for
        those in every walk would slow it.
        """
        if (array_type := self._readers.array_type) is None:
            return
        kinds = {id(array_type), id(dict), id(tuple)}
        own = _untracked(roots, kinds)
        self._roots.update(own)
        layers = [[*own.values(), *(each for level in self.levels for each in level)]]
        while layers[-1] and len(layers) <= _MOST_UNTRACKED_LEVELS:
            below: dict[int, object] = {}
            for start in range(0, len(layers[-1]), _MOST_AT_ONCE):
                if self.is_late:
                    return
                part = layers[-1][start : start + _MOST_AT_ONCE]
                below |= _untracked(gc.get_referents(*part), kinds)
            layers.append(list(below.values()))
        arrays = _arrays_of_objects(own.values(), array_type)
        on_the_way: dict[int, object] = {}
        for depth in range(len(layers) - 1, 0, -1):
            arrays |= (found := _arrays_of_objects(layers[depth], array_type))
            parents = parents_among(layers[depth - 1], (found | on_the_way).keys() - self._roots)
            # A parent that is found later may lie beyond its child, and the chain would not end.
            self._untracked_parents = parents | self._untracked_parents
            on_the_way = {id(each): each for each in parents.values()}
        fresh = [each for key, each in arrays.items() if key not in self.seen]
        self.seen.update(arrays)
        if fresh:
            self.levels.append(fresh)
            self._spread_from(self._follow(_entries_of(fresh)))

    def _spread_from(self, level: list[object]) -> None:
        while level and not self.is_over:
            self.levels.append(level)
            following: list[object] = []
            for start in range(0, len(level), _MOST_AT_ONCE):
                part = level[start : start + _MOST_AT_ONCE]
                kept_natively = self._read(part)
                if self.is_over:
                    return
                # First, since the collector knows some of these edges too, but not their names.
                following += self._follow(kept_natively)
                following += self._unseen(gc.get_referents(*part))
            level = following

    def _unseen(self, objects: Iterable[object]) -> list[object]:
        seen, fresh = self.seen, []
        for each in filter(gc.is_tracked, objects):
            if (key := id(each)) not in seen:
                seen.add(key)
                fresh.append(each)
        return fresh

    def frameworks_objects(self, objects: list[object]) -> Iterator[tuple[object, Reader]]:
        kind_ids = set(map(id, map(type, objects)))
        if new := kind_ids - self._kinds:
            kinds = dict(zip(map(id, map(type, objects)), map(type, objects), strict=True))
            for key in new:
                if reader := self._readers.find(kinds[key]):
                    self._by_kind[key] = reader
            self._kinds |= new
        if kind_ids.isdisjoint(self._by_kind):
            return
        are_known = map(self._by_kind.__contains__, map(id, map(type, objects)))
        for item in compress(objects, are_known):
            yield item, self._by_kind[id(type(item))]

    def other_objects(self, objects: list[object]) -> list[object]:
        known = {id(item) for item, _ in self.frameworks_objects(objects)}
        return list(compress(objects, map(not_, map(known.__contains__, map(id, objects)))))

    def _read(self, objects: list[object]) -> list[tuple[object, str, object]]:
        """Visits the frameworks' objects among those, and returns their hidden edges."""
        edges: list[tuple[object, str, object]] = []
        self.is_over = self.is_late
        for item, reader in self.frameworks_objects(objects):
            self.is_over = self.is_over or self._visit(item, reader)
            if self.is_over:
                break
            edges += ((item, *edge) for edge in reader.hidden_edges(item))
        return edges

    def _follow(self, edges: list[tuple[object, str, object]]) -> list[object]:
        children = []
        for parent, label, child in edges:
            if child is not None and id(child) not in self.seen:
                self.seen.add(id(child))
                self.hidden[id(child)] = parent, label
                children.append(child)
        self.wrappers += children
        return children

    def chains_to(self, ends: Sequence[object]) -> list[list[object]]:
        """For each of those objects, a shortest chain of references from a root to it."""
        parents: dict[int, object] = {}
        wanted = set(map(id, ends)) - self._roots
        for depth in range(len(self.levels) - 1, 0, -1):
            if not (here := wanted.intersection(map(id, self.levels[depth]))):
                continue
            found = {key: self.hidden[key][0] for key in here if key in self.hidden}
            for key in here:
                child = key
                while child in self._untracked_parents:
                    found[child] = self._untracked_parents[child]
                    child = id(found[child])
            found |= parents_among(self.levels[depth - 1], here - found.keys())
            parents |= found
            wanted = (wanted - here) | (set(map(id, found.values())) - self._roots)
        chains = [[each] for each in ends]
        for chain in chains:
            while id(chain[-1]) in parents:
                chain.append(parents[id(chain[-1])])
            chain.reverse()
        return chains
