"""Builds the cases for another vendor's runtime, through tests/programs/ports."""

import re

from gpuleak.system.installation import standin_folder
from gpuleak.system.vendors import VENDORS
from support.programs import INCLUDE, Programs

# gpuleak passes over these files' frames, as over the real ones'.
_PORTS = {"amd": ("ports/hsa", "libamdhip64.so.6"), "intel": ("ports/level_zero", "libsycl.so.8")}
_CALLS = {*re.findall(r"\b(cu[A-Z]\w+)\(", (INCLUDE / "cuda_abi.h").read_text()), "cuMemsetD8Async"}
_RENAMES = [f"-D{name}=port_{name}" for name in sorted(_CALLS)]


def runtime_flags(vendor):
    """What links a program with that vendor's stand-in."""
    folder = standin_folder(VENDORS[vendor])
    return f"-L{folder}", f"-l:{VENDORS[vendor].library}", f"-Wl,-rpath-link,{folder}"


class PortedPrograms(Programs):
    def __init__(self, folder, vendor):
        super().__init__(folder)
        missing = folder / "missing.c"
        missing.write_text(
            "".join(f"__attribute__((weak)) int {name}() {{ return 801; }}\n" for name in _CALLS)
        )
        source, file = _PORTS[vendor]
        flags = ("-shared", "-fPIC", *_RENAMES, str(missing), *runtime_flags(vendor))
        port = super().build(source, *flags, output=file, link_driver=False)
        self._driver = (*_RENAMES, str(port), *runtime_flags(vendor))

    def build(self, name, *flags, output=None, link_driver=True):
        driver = self._driver * link_driver
        return super().build(name, *flags, *driver, output=output, link_driver=False)
