"""The user's own frames that lead to a reference, and the one that tells two paths apart."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from gpuleak.diagnosis.model import StackFrame
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.stacks.reading import NOWHERE, Place, place_of
from gpuleak.trace.model import STRANDED_STATES, Holding

Frames = tuple[StackFrame, ...]


class CallPath(NamedTuple):
    """The user's own frames that lead to a reference, on its owner's and its holder's side.

    They are innermost first, from the frame that a report would name.
    """

    owner: Frames
    holder: Frames
    """The holder's frames. Empty where those are the owner's."""

    @property
    def names(self) -> Iterable[str]:
        """Its files and functions, without lines and offsets, which move with every build."""
        return [name for place in map(place_of, self.owner + self.holder) for name in place[:2]]


class Callers(NamedTuple):
    """For each side, the frame to name if that is not its innermost."""

    owner: StackFrame | None = None
    holder: StackFrame | None = None

    @property
    def place(self) -> Place:
        return place_of(self.owner) if self.owner else NOWHERE


def is_in_a_librarys_cache(view: NodeView, holding: Holding) -> bool:
    """Whether a known library keeps it stranded.

    That library's one cache takes in every buffer of a function, whichever line sends or frees it.
    """
    return holding.state in STRANDED_STATES and view.stacks[holding.holder.stack].is_known_library


def path_of(view: NodeView, holding: Holding) -> CallPath:
    site, _ = view.owner_site(holding) or (holding.holder, None)
    owner, holder = view.own_frames(site.stack), view.own_frames(holding.holder.stack)
    if is_in_a_librarys_cache(view, holding):
        function = (replace(each, line=None, offset=None, source=None) for each in owner[:1])
        return CallPath((*function, *owner[1:]), ())
    return CallPath(owner, () if holder == owner else holder)


def distinguishing_frames(path: CallPath, siblings: Collection[CallPath]) -> Callers:
    """The innermost frames that none of the siblings has in the same position."""
    if not siblings:
        return Callers()
    return Callers(
        _distinguishing_frame(path.owner, (each.owner for each in siblings)),
        _distinguishing_frame(path.holder, (each.holder for each in siblings)),
    )


def _distinguishing_frame(frames: Frames, siblings: Iterable[Frames]) -> StackFrame | None:
    depth = max((_shared_depth(frames, each) for each in siblings if each != frames), default=0)
    depth = min(depth, len(frames) - 1)
    return frames[depth] if depth > 0 else None


def _shared_depth(one: Frames, other: Frames) -> int:
    """How many inner frames two paths share.

    A compiler may copy a helper, so its own line is the same at any offset.
    """
    if not one or not other or place_of(one[0]) != place_of(other[0]):
        return 0
    pairs = enumerate(zip(one[1:], other[1:], strict=False), 1)
    by_line = next((at for at, (a, b) in pairs if place_of(a) != place_of(b)), None)
    by_offset = (at for at, frame in enumerate(one) if at and frame not in other[at : at + 1])
    return by_line or next(by_offset, len(one))
