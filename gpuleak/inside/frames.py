"""The program's running frames, and their variables."""

import opcode
import sys
from collections.abc import Iterator
from types import CellType, FrameType

from gpuleak.inside.hook import Hook

_IS_FUNCTION = 1
_REPLACING = (opcode.opmap["STORE_ATTR"], opcode.opmap["DELETE_ATTR"])


def running_frames() -> list[FrameType]:
    """Every other thread's frames: the user's own first, and of those the outermost."""
    frames = []
    for top in sys._current_frames().values():
        frame: FrameType | None = top
        while frame and not top.f_code.co_filename.startswith("<gpuleak"):
            frames.append(frame)
            frame = frame.f_back
    frames.reverse()
    return sorted(frames, key=lambda each: "/lib/python" in each.f_code.co_filename)


def may_be_undoing_graphs() -> bool:
    """Whether PyTorch may be taking a graph apart, which leaves pointers to what is gone."""
    innermost = (each.f_code.co_names for each in sys._current_frames().values())
    return any("detach_" in names for names in innermost) or any(
        "run_backward" in each.f_code.co_names or _may_replace_gradient(each)
        for each in running_frames()
    )


def _may_replace_gradient(frame: FrameType) -> bool:
    """PyTorch lets go of the GIL there, with the old one destroyed and still in place."""
    code = frame.f_code
    if "grad" in code.co_names and code.co_code[frame.f_lasti] in _REPLACING:
        return True
    is_named = any(type(each) is str and each == "grad" for each in code.co_consts)
    return is_named and not {"setattr", "delattr"}.isdisjoint(code.co_names)


def variables_of(hook: Hook, frame: FrameType) -> Iterator[tuple[str, object]]:
    """A label and the value for each variable of a function's frame."""
    code = frame.f_code
    if not code.co_flags & _IS_FUNCTION:
        return
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):
        cells = tuple(each for each in cells if each not in code.co_varnames)
    for index, name in enumerate((*code.co_varnames, *cells, *code.co_freevars)):
        value = hook.variable(frame, index, name)
        if type(value) is CellType:
            try:
                value = value.cell_contents
            except ValueError:
                continue
        yield f"{code.co_name}() local {name}", value
