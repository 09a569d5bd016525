"""The release of the Python package that a module came with."""

import functools
import re
from pathlib import Path

_PACKAGE = re.compile(r"(.*-packages)/(torch|cupy|jaxlib)(?:_backends)?/")


def package_version(module_path: str) -> str:
    match = _PACKAGE.match(module_path)
    return _installed_version(match[1], match[2]) if match else ""


@functools.cache
def _installed_version(folder: str, package: str) -> str:
    pattern = re.compile(rf"{package}(?:_cuda\w+)?-(\d[^-]*)\.dist-info")
    names = (each.name for each in Path(folder).glob(f"{package}*.dist-info"))
    return next((match[1] for match in map(pattern.fullmatch, names) if match), "")
