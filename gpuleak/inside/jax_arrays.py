"""Lists JAX's live arrays. Each has kept the stack that made it, so polling loses no line."""

import math
import os
import sys
import weakref
from typing import Any, NamedTuple

from gpuleak.inside.hook import Hook, as_fields

_POOL = "JAX"
_ON_HOST = -1
_MOST_STACKS = 20_000


class _Known(NamedTuple):
    array: "weakref.ref[Any]"
    devices: tuple[int, ...]
    earlier_bytes: int
    """Its size if it was there before an attach, and else 0."""


_known: dict[int, _Known] = {}
"""By each array's id."""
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
        _known.clear()
        _stacks.clear()
        _journals.add(journal)
    # Only weakly: the program may run meanwhile, and count on the memory of what it drops.
    arrays = [each for client in clients for each in list(map(weakref.ref, client.live_arrays()))]
    live = {id(each()): each for each in arrays}
    # Releases go first: what was freed and made anew must not look as if it had stayed.
    for key in [key for key, each in _known.items() if each.array is not live.get(key)]:
        gone = _known.pop(key)
        for device in gone.devices:
            if gone.earlier_bytes:
                hook.release_earlier(_POOL, device, gone.earlier_bytes)
            else:
                hook.block(_POOL, device, key, 0, 0)
    are_earlier = is_first and hook.is_attached()
    for key, each in live.items():
        if key not in _known and (array := each()) is not None:
            _add(hook, array, are_earlier)


def _add(hook: Hook, array: Any, is_earlier: bool) -> None:
    try:
        sharding = array.sharding
        size = math.prod(sharding.shard_shape(array.shape)) * array.dtype.itemsize
        devices = tuple(each.local_hardware_id or 0 for each in sharding.addressable_devices)
        if "host" in (sharding.memory_kind or ""):
            devices = (_ON_HOST,)
        stack = 0 if is_earlier else _stack_of(hook, array.traceback)
    # Another thread has donated it meanwhile.
    except RuntimeError:
        return
    _known[id(array)] = _Known(weakref.ref(array), devices, size * is_earlier)
    for device in () if is_earlier else devices:
        hook.block(_POOL, device, id(array), size, stack)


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
