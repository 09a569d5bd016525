"""The Python object that keeps a finding's memory, and the advice that follows from the path."""

import itertools
import re
from collections.abc import Iterable, Sequence

from gpuleak.inside.buffers import GRAPH, VIEW
from gpuleak.inside.keepers import CYCLE, UNNAMED
from gpuleak.trace.model import Holding, Keeper

_LENGTH = re.compile(r"\[\d+\]")
_CONTAINER = re.compile(r"(\w+)\[(\d+)\]")
_NAMED = re.compile(r"[^\[]*[ .]")
"""A variable or an attribute, as against an entry, whose redacted key has dots too."""
_NAMELESS = re.compile(r"^frame of |default argument$|\._mgr$")
"""Steps that name nothing which the user could change. The last is inside pandas."""
_LAYERS = re.compile(r"\._(modules|parameters|buffers)$")
_FEWEST_ENTRIES = 4

_TENSORS_VIEW = (
    "A view keeps the whole tensor that it was cut from. Call .clone() on what goes into {name}, "
    "and remove what is no longer needed."
)
_BY_STEP = (
    (
        re.compile(re.escape(CYCLE)),
        "Only the garbage collector frees a cycle, and it knows nothing of GPU memory. Break the "
        "cycle, for instance with weakref, or call gc.collect() now and then.",
    ),
    (
        re.compile(r"traceback$"),
        "An exception keeps every variable of the frames that it passed through. Keep str(error) "
        "and not the exception.",
    ),
    (
        re.compile(r"_lru_cache_wrapper"),
        "Give that cache a maxsize, or do not cache what is on the GPU.",
    ),
    (
        re.compile(r"finalize\._registry$"),
        "weakref.finalize keeps its function and arguments until the object has gone. Pass it "
        "nothing that refers to that object.",
    ),
    (
        re.compile(r"cycle$"),
        "itertools.cycle keeps a copy of each item for its next round. Loop over the source again "
        "instead.",
    ),
    (
        re.compile(r"\w+\._\w*hooks$"),
        "A hook keeps them. Register it once, call remove() on its handle when done, and empty "
        "what it collects.",
    ),
    (
        re.compile(r"global _\d+$"),
        "IPython keeps what each cell returns. End the cell with a semicolon, or run %reset out.",
    ),
    (
        re.compile(re.escape(GRAPH)),
        "Keep the number and not its graph: call .item() or .detach() on what goes into {name}, "
        "such as a total or a state that passes from step to step, or use torch.no_grad().",
    ),
    (re.compile(r"_base$"), _TENSORS_VIEW),
    (
        re.compile(r"base$"),
        "A view keeps the whole array that it was cut from. Call .copy() on what goes into "
        "{name}, and remove what is no longer needed.",
    ),
)
_GROWING_CONTAINER = (
    "Remove entries from {name} when they are no longer needed, give it a limit, or keep copies "
    "in ordinary host memory."
)
_GRADIENTS_GRAPH = (
    "After backward(create_graph=True), each gradient keeps its graph. Set the gradients to None "
    "after use, or call torch.autograd.grad instead."
)
_OTHER = "Drop {name} when it is no longer needed, or keep it from growing."
_NATIVE = (
    "No Python object leads to the oldest of them, so native code keeps them: an extension, "
    "{pool} itself, or another process that they were sent to."
)
_UNKNOWN = "Find what keeps the results of that line, and let go of them."


def keeper_of(holdings: Iterable[Holding]) -> Keeper | None:
    """That of the largest holding that has a path, or else of any that was looked for."""
    known = (each for each in holdings if each.keeper)
    best = max(known, key=lambda e: (bool(e.keeper and e.keeper.steps), e.peak_bytes), default=None)
    return best.keeper if best else None


def route_of(keeper: Keeper) -> tuple[str, ...]:
    """A path as far as the container or the graph that grows, without lengths."""
    steps = keeper.steps
    ends = [at for at, e in enumerate(steps) if e in ("grad_fn", GRAPH) or _is_container(e)]
    # A model's layers are many, but what grows is most likely something that one of them has.
    inner = [at for at in ends if not _is_of_layers(steps, at)]
    return tuple(_LENGTH.sub("", each) for each in steps[: (*inner, *ends, len(steps))[0]])


def has_collection(keeper: Keeper) -> bool:
    """Whether the path leads through many things other than a model's layers."""
    steps = keeper.steps
    return any(_is_container(e) and not _is_of_layers(steps, at) for at, e in enumerate(steps))


def _is_of_layers(steps: Sequence[str], at: int) -> bool:
    return bool(at and _LAYERS.search(steps[at - 1]))


def _is_container(step: str) -> bool:
    match = _CONTAINER.fullmatch(step)
    return match is not None and len(match[2]) < 20 and int(match[2]) >= _FEWEST_ENTRIES


def advice_for(keeper: Keeper | None, pool: str) -> tuple[str, ...]:
    if keeper is None or not keeper.steps:
        return (_UNKNOWN if keeper is None else _NATIVE.format(pool=pool),)
    steps = keeper.steps
    if ("grad", "grad_fn") in itertools.pairwise(steps):
        return (_GRADIENTS_GRAPH,)
    text = next((text for sign, text in _BY_STEP if any(map(sign.match, steps))), None)
    text = text or _TENSORS_VIEW * keeper.contents.endswith(VIEW)
    text = text or (_GROWING_CONTAINER if any(map(_is_container, steps)) else _OTHER)
    route = (e for e in route_of(keeper) if e not in (CYCLE, UNNAMED) and not _NAMELESS.search(e))
    names = [each.rpartition(" ")[2] for each in route if _NAMED.match(each)]
    return (text.format(name=f"`{names[-1]}`" if names else "it"),)
