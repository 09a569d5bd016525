"""Lists JAX's live arrays. Each has kept the stack that made it, so polling loses no line."""

import math
import os
import sys
import weakref
from collections.abc import Container, Mapping
from typing import Any, NamedTuple

from gpuleak.inside.hook import Hook, as_fields

_POOL = "JAX"
_ON_HOST = -1
_MOST_STACKS = 20_000


_Origin = tuple[object, ...]
"""What an array has in common with its shards, and with any like it that the same call made."""


class _Known(NamedTuple):
    array: "weakref.ref[Any]"
    devices: tuple[int, ...]
    earlier_bytes: int
    """Its size if it was there before an attach, and else 0."""
    origin: _Origin


_known: dict[int, _Known] = {}
"""By each array's id."""
_by_origin: dict[tuple[_Origin, int], int] = {}
"""The id of the first known array of each origin, on each device."""
_shards: "dict[int, tuple[weakref.ref[Any], weakref.ref[Any] | None]]" = {}
"""By its id: an array that has another's memory, and that other. It counts once that has gone."""
_stacks: dict[tuple[object, ...], int] = {}
_journals: set[int] = set()
"""Each attach begins a new one, which has to be told everything again."""


def run(hook: Hook) -> None:
    # Asking JAX for a back end would start one.
    backends = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {})
    is_simulated = "GPULEAK_SIMULATED_MACHINE" in os.environ
    clients = [e for e in list(backends.values()) if is_simulated or e.platform != "cpu"]
    if not clients or not (journal := hook.open_pool(_POOL, 0)):
        return
    if is_first := journal not in _journals:
        for table in (_known, _by_origin, _shards, _stacks):
            table.clear()
        _journals.add(journal)
    # Only weakly: the program may run meanwhile, and count on the memory of what it drops.
    arrays = [each for client in clients for each in list(map(weakref.ref, client.live_arrays()))]
    live = {id(each()): each for each in arrays}
    # Releases go first: what was freed and made anew must not look as if it had stayed.
    for key in [key for key, each in _known.items() if each.array is not live.get(key)]:
        gone = _known.pop(key)
        for device in gone.devices:
            if _by_origin.get((gone.origin, device)) == key:
                del _by_origin[gone.origin, device]
            if gone.earlier_bytes:
                hook.release_earlier(_POOL, device, gone.earlier_bytes)
            else:
                hook.block(_POOL, device, key, 0, 0)
    are_earlier = is_first and hook.is_attached()
    former = _forget_shards(live)
    # JAX lists the newest first, and a shard is newer than its array.
    new = {key: e for key, e in reversed(live.items()) if key not in _known and key not in _shards}
    fresh = new.keys() - former
    for each in new.values():
        if (array := each()) is not None:
            _add(hook, array, are_earlier, fresh)


def _forget_shards(live: Mapping[int, object]) -> set[int]:
    """Drops those that have gone or have outlived their array, and returns their ids."""
    former = {
        key for key, (shard, whole) in _shards.items() if live.get(key) is not shard or not whole
    }
    for key, (shard, whole) in list(_shards.items()):
        if key in former:
            del _shards[key]
        # One more poll, since JAX lets other threads run between freeing the one and the other.
        elif whole and live.get(id(whole())) is not whole:
            _shards[key] = shard, None
    return former


def _add(hook: Hook, array: Any, is_earlier: bool, fresh: Container[int]) -> None:
    """`fresh` has the ids of the arrays that are seen for the first time."""
    try:
        traceback, shape = array.traceback, array.sharding.shard_shape(array.shape)
        devices = tuple(each.local_hardware_id or 0 for each in array.sharding.addressable_devices)
        size = math.prod(shape) * array.dtype.itemsize
        if "host" in (array.sharding.memory_kind or ""):
            devices, size = (_ON_HOST,), size * len(devices)
        origin = (id(array if traceback is None else traceback), shape, array.dtype)
        first = _by_origin.get((origin, devices[0])) if devices else None
        whole = None if first is None else _known[first].array()
        # Where a traceback's Python object is made on demand, its id alone says nothing.
        is_related = whole is not None and whole.traceback is traceback
        if is_related and _is_shard(array, whole, id(whole) in fresh):
            _shards[id(array)] = weakref.ref(array), weakref.ref(whole)
            return
        stack = 0 if is_earlier else _stack_of(hook, traceback)
    # Another thread has donated it meanwhile.
    except RuntimeError:
        return
    _known[id(array)] = _Known(weakref.ref(array), devices, size * is_earlier, origin)
    for device in devices:
        _by_origin.setdefault((origin, device), id(array))
        if not is_earlier:
            hook.block(_POOL, device, id(array), size, stack)


def _is_shard(array: Any, whole: Any, came_together: bool) -> bool:
    """Tells a shard from another result of the same call.

    JAX makes shards on demand, each with its array's traceback and a sharding of its own. Asking
    for their addresses would hold the buffer, and could make a donation fail.
    """
    if not _is_on_one_device(array):
        return False
    if not _is_on_one_device(whole):
        return True
    return _has_own_sharding(array) and not (came_together and _has_own_sharding(whole))


def _is_on_one_device(array: Any) -> bool:
    return type(array.sharding).__name__ == "SingleDeviceSharding"


def _has_own_sharding(array: Any) -> bool:
    # The second reference is this call's argument.
    return sys.getrefcount(array.sharding) == 2


def _stack_of(hook: Hook, traceback: Any) -> int:
    if traceback is None:
        return 0
    codes, offsets = traceback.raw_frames()
    key = (*((each.co_filename, each.co_firstlineno) for each in codes), *offsets)
    if key not in _stacks and len(_stacks) < _MOST_STACKS:
        lines = (each.line_num for each in traceback.frames)
        frames = zip(codes, lines, strict=True)
        fields = (e for code, line in frames for e in (code.co_name, code.co_filename, line))
        _stacks[key] = hook.stack(*as_fields(fields))
    return _stacks.get(key, 0)
