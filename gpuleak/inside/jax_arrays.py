"""Lists JAX's live arrays. Each has kept the stack that made it, so polling loses no line."""

import math
import os
import sys
import weakref
from typing import Any

from gpuleak.inside.hook import Hook, as_fields

_POOL = "JAX"
_ON_HOST = -1
_MOST_STACKS = 20_000

_known: dict[int, tuple["weakref.ref[Any]", tuple[int, ...]]] = {}
"""For each array's id, the array and its devices."""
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
    if journal not in _journals:
        _known.clear()
        _stacks.clear()
        _journals.add(journal)
    # Only weakly: the program may run meanwhile, and count on the memory of what it drops.
    arrays = [each for client in clients for each in list(map(weakref.ref, client.live_arrays()))]
    live = {id(each()): each for each in arrays}
    # Releases go first: what was freed and made anew must not look as if it had stayed.
    for key in [key for key, (array, _) in _known.items() if array is not live.get(key)]:
        for device in _known.pop(key)[1]:
            hook.block(_POOL, device, key, 0, 0)
    for key, each in live.items():
        if key not in _known and (array := each()) is not None:
            _add(hook, array)


def _add(hook: Hook, array: Any) -> None:
    try:
        sharding = array.sharding
        size = math.prod(sharding.shard_shape(array.shape)) * array.dtype.itemsize
        devices = tuple(each.local_hardware_id or 0 for each in sharding.addressable_devices)
        if "host" in (sharding.memory_kind or ""):
            devices = (_ON_HOST,)
        stack = _stack_of(hook, array.traceback)
    # Another thread has donated it meanwhile.
    except RuntimeError:
        return
    _known[id(array)] = weakref.ref(array), devices
    for device in devices:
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
