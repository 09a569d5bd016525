"""Collects the trace's tables of modules, frames and stacks."""

from gpuleak.journal.definitions import Address, LoadedModule, PythonLine
from gpuleak.journal.symbols import Symbolizer
from gpuleak.journal.versions import package_version
from gpuleak.system.files import printable
from gpuleak.system.installation import HOOK_NAME
from gpuleak.trace.model import Frame, Module
from gpuleak.trace.tables import intern


def is_hook(module: LoadedModule | None) -> bool:
    return module is not None and module.path.endswith(HOOK_NAME)


class TraceTables:
    """Gives each distinct module, frame and stack its index."""

    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._frames_by_address: dict[Address | PythonLine, list[int]] = {}
        self.modules: dict[Module, int] = {}
        self.frames: dict[Frame, int] = {}
        self.stacks: dict[tuple[int, ...], int] = {(): 0}

    def add_module(self, loaded: LoadedModule) -> int:
        module = Module(
            printable(loaded.path),
            printable(loaded.identity),
            printable(loaded.version or package_version(loaded.path)) or None,
            self._symbolizer.is_unreadable(loaded),
        )
        return intern(self.modules, module)

    def add_stack(self, addresses: tuple[Address | PythonLine, ...]) -> int:
        frames: list[int] = []
        for each in addresses:
            if (known := self._frames_by_address.get(each)) is None:
                known = self._frames_by_address[each] = self._add_frames(each)
            frames += known
        return intern(self.stacks, tuple(frames))

    def _add_frames(self, address: Address | PythonLine) -> list[int]:
        if isinstance(address, PythonLine):
            function, file = printable(address.function), printable(address.file)
            return [intern(self.frames, Frame(None, None, function, file, address.line or None))]
        # A call that is made inside another traced call has frames of the hook's.
        if is_hook(address.module):
            return []
        module = self.add_module(address.module) if address.module else None
        offset = (address.offset - 1) % 2**63
        return [
            intern(self.frames, Frame(module, offset, *location))
            for location in self._symbolizer.locate(address)
        ]
