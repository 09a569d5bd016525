"""The ids by which suppressions and baselines know a finding. They come from names alone, since
lines and offsets move with every build."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator

from gpuleak.diagnosis.causes import MANY_PLACES, Cause, CauseKey
from gpuleak.diagnosis.stacks.call_paths import path_of
from gpuleak.diagnosis.stacks.reading import NOWHERE, place_of
from gpuleak.trace.model import POOL_BLOCK


def _digest(key: CauseKey, names: Iterable[str]) -> str:
    text = "\0".join((key.kind, key.memory, key.library, key.component or "", *names))
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def finding_id(key: CauseKey) -> str:
    """A digest of the key's names. Causes on two lines of one function get the same one."""
    caller = key.caller[:2] if key.caller != NOWHERE else ()
    return _digest(key, (*key.place[:2], *caller, *["peak"] * (key.trend == "peak")))


def numbered(ids: Iterable[str]) -> Iterator[str]:
    """Makes ids distinct: repeats get -2, -3 and so on."""
    seen: Counter[str] = Counter()
    for each in ids:
        seen[each] += 1
        yield each if seen[each] == 1 else f"{each}-{seen[each]}"


def distinct_ids(keys: Iterable[CauseKey]) -> dict[CauseKey, str]:
    """An id of its own for each key.

    Those in one function are numbered in the order of their lines, to stay the same.
    """
    in_order = sorted(set(keys), key=lambda each: (each.place, each.caller, each.trend))
    return dict(zip(in_order, numbered(map(finding_id, in_order)), strict=True))


def legacy_key(cause: Cause) -> CauseKey:
    """The key that release 0.2 gave this cause, so that its ids still match.

    That release made one finding of all the paths through a line, and would name `<string>`.
    """
    key = cause.key._replace(caller=NOWHERE, trend="")
    frames = path_of(cause.view, cause.holdings[0]).owner
    if frames and "-packages/" in (frames[0].module or frames[0].file or ""):
        key = next((key._replace(place=place_of(e)) for e in frames if e.file == "<string>"), key)
    return key


def segment_ids(cause: Cause) -> set[str]:
    """The ids that a pool's blocks have where only its growth is seen, as in release 0.3."""
    keys = {
        cause.key._replace(kind=kind, place=cause.view.stacks[each.holder.stack].place, trend="")
        for each in cause.holdings
        for kind in ("allocation-pile-up", "block-pile-up")
        if each.kind == POOL_BLOCK
    }
    return set(map(finding_id, keys))


def path_ids(cause: Cause) -> set[str]:
    """An id for each call path of a cause.

    Unlike a finding's id, they do not depend on what else a run had.
    """
    if (key := cause.key).place == MANY_PLACES:
        return set()
    paths = {path for _, path in cause.by_path}
    return {_digest(key, ("path", key.place[1], *each.names)) for each in paths}
