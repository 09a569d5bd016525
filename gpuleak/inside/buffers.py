"""The frameworks' objects: where their memory is, and what they keep that Python cannot see."""

import contextlib
import math
import operator
import sys
from collections.abc import Iterator
from typing import Any

from gpuleak.inside.classes import bases_of, members_of, name_of, native_attributes
from gpuleak.inside.hook import Hook
from gpuleak.inside.pause import Pause

GRAPH = "tensors saved for backward"
VIEW = " (a view)"
_SAVED = "_raw_saved_"
"""`_saved_` would run the program's unpack hooks, and with them a checkpointed forward pass."""
_DATA = operator.attrgetter("data")

Edges = Iterator[tuple[str, object]]


class Reader:
    """Reads the objects of one class, through its native descriptors alone."""

    def __init__(self, pause: Pause, kind: type) -> None:
        self._read = pause.read
        self._native = dict(reversed(list(native_attributes(kind))))

    def _get(self, item: object, name: str) -> Any:
        try:
            return self._read(self._native[name].__get__, item)
        except (AttributeError, KeyError, RuntimeError, TypeError):
            return None

    def address(self, item: Any) -> int:
        """An address inside its block, or 0."""
        return 0

    def describe(self, item: Any) -> str:
        return ""

    def hidden_edges(self, item: Any) -> Edges:
        return iter(())


def _shaped(kind: object, shape: Any) -> str:
    return f"{str(kind).removeprefix('torch.')}[{', '.join(map(str, shape))}]"


class _Tensor(Reader):
    def __init__(self, pause: Pause, kind: type, base: type) -> None:
        super().__init__(pause, kind)
        members = members_of(base)
        # The second would copy a tensor that is shared until it is written to.
        self._pointer = members.get("const_data_ptr") or members["data_ptr"]
        self._stride, self._offset = members["stride"], members["storage_offset"]
        # Such a class has no memory of its own, or answers through the program's code.
        own = (members_of(each) for each in bases_of(kind) if name_of(each) != "Tensor")
        self._is_plain = not any("__torch_dispatch__" in each for each in own)

    def address(self, item: Any) -> int:
        # A small view answers through its base, so that the path shows what it really keeps.
        if not self._is_plain or self._is_small_view(item):
            return 0
        try:
            return int(self._read(self._pointer, item))
        except RuntimeError:
            return 0

    def _is_small_view(self, item: Any) -> bool:
        if (base := self._get(item, "_base")) is None:
            return False
        own, whole = (math.prod(self._get(each, "shape") or ()) for each in (item, base))
        return 2 * own <= whole

    def describe(self, item: Any) -> str:
        shape = self._get(item, "shape") or ()
        return _shaped(self._get(item, "dtype"), shape) + VIEW * self._is_cut_out(item, shape)

    def _is_cut_out(self, item: Any, shape: Any) -> bool:
        """After detach() or in inference mode a view has no base, but its layout may show it."""
        try:
            strides, offset = self._read(self._stride, item), self._read(self._offset, item)
        except RuntimeError:
            return False
        last = offset + sum(map(operator.mul, (each - 1 for each in shape), strides))
        return bool(2 * math.prod(shape) <= last + 1)

    def hidden_edges(self, item: Any) -> Edges:
        # Asking a view for its grad_fn may make one anew, and only a leaf gives its grad unwarned.
        if (base := self._get(item, "_base")) is not None:
            yield "_base", base
        elif (node := self._get(item, "grad_fn")) is not None:
            yield "grad_fn", node
        elif self._get(item, "requires_grad"):
            yield "grad", self._get(item, "grad")


class _GraphNode(Reader):
    def __init__(self, pause: Pause, kind: type) -> None:
        super().__init__(pause, kind)
        self._saved = [name for name in self._native if name.startswith(_SAVED)]

    def hidden_edges(self, item: Any) -> Edges:
        for node, _ in self._get(item, "next_functions") or ():
            yield GRAPH, node
        yield GRAPH, self._get(item, "variable")
        for name in self._saved:
            saved = self._get(item, name)
            for each in saved if type(saved) is tuple else (saved,):
                with contextlib.suppress(RuntimeError):
                    has_data = "data" in members_of(type(each))
                    yield GRAPH, self._read(_DATA, each) if has_data else each


class _SavedTensor(Reader):
    """Up to PyTorch 2.9 this has no `data`, so its pointers are followed to the storage.

    With another layout the result is no block's address, and there is no path.
    """

    def __init__(self, pause: Pause, kind: type, hook: Hook) -> None:
        super().__init__(pause, kind)
        self._word_at = hook.word_at

    def address(self, item: Any) -> int:
        word_at = self._word_at
        tensor = word_at(word_at(id(item) + object.__basicsize__))
        # A tensor and its storage each begin with a vtable and two counts, of 32 or 64 bits.
        addresses = (word_at(word_at(tensor + start) + start) for start in (16, 24))
        return next(filter(None, addresses), 0)

    def describe(self, item: Any) -> str:
        return "a saved tensor"


class _CupyArray(Reader):
    def address(self, item: Any) -> int:
        # A small view answers through its base, as a tensor does.
        base = self._get(item, "base")
        if type(base) is type(item) and 2 * self._get(item, "size") <= self._get(base, "size"):
            return 0
        return int(self._get(item, "data").ptr)

    def hidden_edges(self, item: Any) -> Edges:
        yield "base", self._get(item, "base")

    def describe(self, item: Any) -> str:
        return _shaped(self._get(item, "dtype"), self._get(item, "shape"))


class _Pointer(Reader):
    def address(self, item: Any) -> int:
        return int(self._get(item, "ptr") or 0)


class _JaxArray(Reader):
    def address(self, item: Any) -> int:
        return id(item)

    def describe(self, item: Any) -> str:
        return _shaped(item.dtype, item.shape)


_READERS = {
    ("cupy._core.core", "_ndarray_base"): _CupyArray,
    ("cupy.cuda.memory", "MemoryPointer"): _Pointer,
    ("rmm.pylibrmm.device_buffer", "DeviceBuffer"): _Pointer,
    ("jaxlib._jax", "ArrayImpl"): _JaxArray,
    ("jaxlib.xla_extension", "ArrayImpl"): _JaxArray,
}


def _loaded(module: str, name: str) -> Any:
    return vars(sys.modules[module]).get(name) if sys.modules.get(module) else None


class Readers:
    """Finds the reader for a class, among the frameworks that the program has imported."""

    def __init__(self, hook: Hook, pause: Pause) -> None:
        self._hook, self._pause = hook, pause
        self._saved = _loaded("torch._C._autograd", "SavedTensor")
        self._tensor = _loaded("torch._C", "TensorBase") or _loaded("torch._C", "_TensorBase")
        self._others = {id(_loaded(*name)): reader for name, reader in _READERS.items()}

    @property
    def array_type(self) -> Any:
        """NumPy's, if the program has imported that."""
        return _loaded("numpy", "ndarray")

    def find(self, kind: type) -> Reader | None:
        for base in bases_of(kind):
            if base is self._tensor:
                return _Tensor(self._pause, kind, base)
            if base is self._saved:
                return _SavedTensor(self._pause, kind, self._hook)
            if reader := self._others.get(id(base)):
                return reader(self._pause, kind)
            if self._tensor and "next_functions" in members_of(base):
                return _GraphNode(self._pause, kind)
        return None


def without_overrides() -> Any:
    """A context in which a tensor's subclass is not asked to answer for it."""
    return (_loaded("torch._C", "DisableTorchFunction") or contextlib.nullcontext)()
