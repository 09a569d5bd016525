"""The environments that the job and the sampler start with."""

import os
import re
from pathlib import Path

from gpuleak.capture import procfs
from gpuleak.capture.folder import JournalFolder
from gpuleak.capture.native import MACHINE_VARIABLE, hook_path, standin_folder
from gpuleak.errors import GpuleakError

_LOADER_SYNTAX = re.compile(r"[\s:;$]")


def _users_environment() -> dict[str, str]:
    """os.environ, without what Python and the symbol reader put there on their own."""
    environment = dict(os.environ)
    if not (original := procfs.read_environment(os.getpid())):
        return environment
    for name in ("LC_CTYPE", "RUST_BACKTRACE"):
        environment.pop(name, None)
        if name in original:
            environment[name] = original[name]
    return environment


def _loadable(path: Path, folder: JournalFolder) -> str:
    """The loader splits its variables at spaces and colons, and has no way to quote them."""
    if not _LOADER_SYNTAX.search(str(path)):
        return str(path)
    link = folder.root / path.name
    if _LOADER_SYNTAX.search(str(link)):
        raise GpuleakError(
            f"The loader cannot use {path} or {folder.root}: both contain a space, ':', ';' or "
            "'$'. Name a folder without them with --journal-dir."
        )
    if not link.is_symlink():
        link.symlink_to(path)
    return str(link)


def _prepend(environment: dict[str, str], name: str, value: str) -> None:
    environment[name] = f"{value}:{environment[name]}" if environment.get(name) else value


def sampler_environment(folder: JournalFolder, simulated: bool) -> dict[str, str]:
    environment = _users_environment()
    if simulated:
        _prepend(environment, "LD_LIBRARY_PATH", _loadable(standin_folder(), folder))
        # The real machine's choice of GPUs, often none, says nothing about the simulated ones.
        if environment.get("CUDA_VISIBLE_DEVICES", "0") not in ("0", "1", "0,1", "1,0"):
            del environment["CUDA_VISIBLE_DEVICES"]
        environment[MACHINE_VARIABLE] = str(folder.simulated_machine)
    return environment


def job_environment(folder: JournalFolder, simulated: bool) -> dict[str, str]:
    environment = sampler_environment(folder, simulated)
    _prepend(environment, "LD_PRELOAD", _loadable(hook_path(), folder))
    # AddressSanitizer otherwise aborts a program when any library is loaded ahead of it.
    _prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0")
    environment["GPULEAK_JOURNALS"] = str(folder.processes)
    return environment
