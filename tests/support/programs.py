"""Builds the C programs in tests/programs when a test first asks for one."""

import os
import subprocess
from pathlib import Path

from gpuleak.system.installation import standin_folder

SOURCES = Path(__file__).parents[1] / "programs"
INCLUDE = Path(__file__).parents[2] / "gpuleak/native/include"


class Programs:
    def __init__(self, folder, tool_prefix="", driver_folder=None):
        self._folder, self._tool_prefix = folder, tool_prefix
        self._driver_folder = driver_folder or standin_folder()
        self._built = {}

    def build(self, name, *flags, output=None, link_driver=True):
        """`name` is a file under tests/programs, without its ending."""
        key = (name, flags, output, link_driver)
        if key not in self._built:
            (source,) = SOURCES.glob(f"{name}.c*")
            path = self._folder / str(len(self._built)) / (output or source.stem)
            path.parent.mkdir(exist_ok=True)
            compiler = os.environ.get("CC", "cc") if source.suffix == ".c" else "c++"
            if self._tool_prefix:
                compiler = self._tool_prefix + ("gcc" if source.suffix == ".c" else "g++")
            command = [compiler, "-g", "-O1", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE"]
            command += [f"-I{INCLUDE}", f"-I{SOURCES}", source, "-o", path, *flags]
            if link_driver:
                command += [f"-L{self._driver_folder}", "-l:libcuda.so.1"]
            subprocess.run([*command, "-ldl", "-pthread"], check=True)
            self._built[key] = path
        return self._built[key]

    def library(self, name, *flags, **options):
        options.setdefault("output", f"lib{Path(name).name}.so")
        return self.build(name, "-shared", "-fPIC", *flags, **options)

    def transport(self, name="libuct_cuda.so.0", *flags):
        """A library that opens and closes mappings. gpuleak knows it by its name."""
        return self.library("mocks/transport", *flags, output=name)

    def instant_driver(self, *flags):
        """The folder of a libcuda whose calls take no time."""
        library = self.library("mocks/instant", *flags, output="libcuda.so.1", link_driver=False)
        return library.parent


def line_of(name, marker):
    """The line of a test program that carries the comment /* marker */."""
    (source,) = (each for each in SOURCES.glob(f"{name}.*") if each.suffix != ".map")
    lines = source.read_text().splitlines()
    (number,) = (
        n
        for n, line in enumerate(lines, 1)
        if f"/* {marker} */" in line or line.endswith((f"# {marker}", f"! {marker}"))
    )
    return number
