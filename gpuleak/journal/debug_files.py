"""Finds the file that has a module's symbols and lines, where a debugger would look for it."""

import os
import zlib
from collections.abc import Iterator
from typing import Any

from gpuleak.journal.definitions import LoadedModule
from gpuleak.system.log import ignoring, logger

_HASHED_BYTES = 4096


def open_symbols(module: LoadedModule, root: str) -> Any:
    """A table to look addresses up in, or None. `root` is where the job's own files are."""
    from symbolic.exceptions import SymbolicError

    without_lines = None
    for contents in _files_of(module, root):
        if "debug" in contents.features:
            with ignoring(SymbolicError):
                return contents.make_symcache()
        without_lines = without_lines or contents
    logger.debug("no lines for %s: no file with its debug information was found", module.path)
    with ignoring(SymbolicError):
        return without_lines.make_symcache() if without_lines else None
    return None


def _files_of(module: LoadedModule, root: str) -> Iterator[Any]:
    """The module, then its separate debug files. None of them is of another build."""
    folder, name = os.path.split(module.path)
    has_build_id = ":" not in module.identity
    # The C library's lines say nothing about a leak, and its debug file is slow to index.
    wants_lines = not name.startswith(("libc.so", "ld-linux"))
    named = os.environ.get("GPULEAK_DEBUG_DIRS", "").split(":")
    debug_folders = [each for each in (*named, "/usr/lib/debug") if each and wants_lines]

    def existing(*paths: str) -> Iterator[str]:
        places = (at + path for path in paths for at in dict.fromkeys(("", root)))
        return filter(os.path.isfile, places)

    own_file = None
    for path in existing(module.path):
        if not own_file and (contents := _open_build(path, module.identity)):
            own_file = path
            yield contents
    if has_build_id:
        by_id = f".build-id/{module.identity[:2]}/{module.identity[2:]}.debug"
        beside = f"{module.path}.debug", f"{folder}/.debug/{name}.debug"
        for path in existing(*beside, *(f"{each}/{by_id}" for each in debug_folders)):
            if contents := _open_build(path, module.identity):
                yield contents
    if own_file and wants_lines and (link := _debug_link(own_file)):
        folders = [
            each
            for own in dict.fromkeys((folder, os.path.dirname(os.path.realpath(module.path))))
            for each in (own, f"{own}/.debug", *(top + own for top in debug_folders))
        ]
        identity = module.identity if has_build_id else None
        for path in existing(*(f"{each}/{link[0]}" for each in folders)):
            if (identity or _checksum(path) == link[1]) and (found := _open_build(path, identity)):
                yield found


def _open_build(path: str, identity: str | None) -> Any:
    from symbolic.debuginfo import Archive
    from symbolic.exceptions import SymbolicError

    with ignoring(SymbolicError, OSError, StopIteration):
        contents = next(Archive.open(os.fsencode(path)).iter_objects())
        if not identity or identity == (
            _fingerprint(path) if ":" in identity else contents.code_id
        ):
            return contents
        logger.debug("%s is not the file that the job loaded", path)
    return None


def _debug_link(path: str) -> tuple[str, int] | None:
    """The file name and checksum in `.gnu_debuglink`."""
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with ignoring(ELFError, OSError), open(path, "rb") as file:
        if link := ELFFile(file).get_dwarf_link():
            return os.fsdecode(link["filename"]), link["checksum"]
    return None


def _checksum(path: str) -> int:
    value = 0
    with ignoring(OSError), open(path, "rb") as file:
        while part := file.read(1 << 20):
            value = zlib.crc32(part, value)
    return value


def _fingerprint(path: str) -> str:
    """As hook/stacks/module_identity.c computes it."""
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        ends = [
            os.pread(file.fileno(), _HASHED_BYTES, at) for at in (0, max(size - _HASHED_BYTES, 0))
        ]
    value = 0x811C9DC5
    for byte in b"".join(ends):
        value = (value ^ byte) * 0x01000193 & 0xFFFFFFFF
    return f"{size}:{value:08x}"
