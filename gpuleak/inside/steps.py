"""Puts a chain of references into words: names, types and lengths, and no values."""

import collections
import itertools
from collections.abc import Iterable, Mapping, Sequence
from types import (
    AsyncGeneratorType,
    CellType,
    CoroutineType,
    FrameType,
    FunctionType,
    GeneratorType,
    ModuleType,
    TracebackType,
)
from typing import Any

from gpuleak.inside.buffers import GRAPH
from gpuleak.inside.classes import attributes_of, is_a, members_of, name_of, slots_of
from gpuleak.inside.frames import variables_of
from gpuleak.inside.hook import Hook

_SEQUENCES: tuple[Any, ...] = (list, tuple, set, frozenset, collections.deque)
_FRAME_NAMES = {
    id(GeneratorType): "gi_frame",
    id(CoroutineType): "cr_frame",
    id(AsyncGeneratorType): "ag_frame",
}
_LONGEST_KEY = 32
_MOST_NAMED_KEYS = 8
"""The keys of a larger dictionary are the program's data, and no names."""
_MOST_STEPS = 16


def _name_for(child: object, pairs: Iterable[tuple[object, object]]) -> str | None:
    names = (name for name, value in pairs if value is child and type(name) is str)
    return next((each for each in names if each.isidentifier()), None)


class Wording:
    def __init__(self, hook: Hook, hidden: Mapping[int, tuple[object, str]]) -> None:
        self._hook, self._hidden = hook, hidden

    def steps(self, chain: Sequence[object]) -> list[str]:
        """A step for each reference along the chain, or for a few that belong together."""
        steps, at = [], 0
        while at < len(chain) - 1:
            parent, label = self._hidden.get(id(chain[at + 1]), (None, ""))
            step, length = (label, 1) if parent is chain[at] else self._step(chain[at : at + 4])
            steps.append(step)
            at += length
        # What a graph has saved may have a graph in turn, and that says no more.
        if GRAPH in steps:
            del steps[steps.index(GRAPH) + 1 :]
        steps = [step for step, _ in itertools.groupby(steps)]
        if len(steps) > _MOST_STEPS:
            steps[_MOST_STEPS // 2 : -_MOST_STEPS // 2] = ["..."]
        return steps

    def _step(self, chain: Sequence[Any]) -> tuple[str, int]:
        """The words for the chain's first references, and how many of those they cover."""
        parent, child = chain[0], chain[1]
        kind, name = type(parent), name_of(type(parent))
        if kind is FrameType:
            return self._in_frame(parent, chain)
        if id(kind) in _FRAME_NAMES:
            return self._in_frame(getattr(parent, _FRAME_NAMES[id(kind)]), chain)
        if kind is TracebackType:
            return "traceback", 1
        if kind is FunctionType and (step := _in_function(chain)):
            return step
        if is_a(parent, type):
            name, attributes = name_of(parent), dict(members_of(parent))
            is_through_dictionary = type(child) is dict and len(chain) > 2
        else:
            attributes = attributes_of(parent)
            is_through_dictionary = child is attributes and len(chain) > 2
        if kind is ModuleType and type(attributes.get("__name__")) is str:
            name = str(attributes["__name__"])
        if is_through_dictionary and (key := _name_for(chain[2], attributes.items())):
            return f"{name}.{key}", 2
        if key := _name_for(child, attributes.items()) or _name_for(child, slots_of(parent)):
            return f"{name}.{key}", 1
        if is_a(parent, dict):
            length = dict.__len__(parent)
            key = _name_for(child, dict.items(parent)) if length <= _MOST_NAMED_KEYS else None
            return f"{name}[{repr(key) if key and len(key) <= _LONGEST_KEY else length}]", 1
        sequence = next((each for each in _SEQUENCES if is_a(parent, each)), None)
        return f"{name}[{sequence.__len__(parent)}]" if sequence else name, 1

    def _in_frame(self, frame: FrameType | None, chain: Sequence[object]) -> tuple[str, int]:
        if frame is None:
            return name_of(type(chain[0])), 1
        # Before 3.11 a generator refers to its frame, and not to its variables.
        length = 2 if chain[1] is frame and len(chain) > 2 else 1
        length += type(chain[length]) is CellType and len(chain) > length + 1
        labels = (
            label for label, value in variables_of(self._hook, frame) if value is chain[length]
        )
        return next(labels, f"frame of {frame.f_code.co_name}()"), length


def _in_function(chain: Sequence[Any]) -> tuple[str, int] | None:
    function = chain[0]
    name = function.__code__.co_name
    if chain[1] is function.__closure__ and len(chain) > 3:
        variable = _name_for(chain[2], zip(function.__code__.co_freevars, chain[1], strict=True))
        return f"{name}() closure variable {variable}", 3
    if chain[1] is function.__defaults__ or chain[1] is function.__kwdefaults__:
        argument = _name_for(chain[2], _defaults(function, chain[1])) if len(chain) > 2 else None
        return f"{name}() default argument {argument or ''}".rstrip(), min(len(chain) - 1, 2)
    if chain[1] is function.__globals__ and len(chain) > 2:
        return f"global {_name_for(chain[2], dict.items(chain[1]))}", 2
    return None


def _defaults(function: FunctionType, values: Any) -> Iterable[tuple[object, object]]:
    if is_a(values, dict):
        return dict.items(values)
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    return zip(names[-tuple.__len__(values) :], tuple.__iter__(values), strict=False)
