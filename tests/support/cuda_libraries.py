"""Builds the NVIDIA libraries that PyTorch's CUDA wheel links, over the stand-in driver.

mocks/cudart.c has the functions that matter. Every other one returns success.
"""

import os
import re
import subprocess
from collections import defaultdict

from gpuleak.system.installation import standin_folder
from support.programs import SOURCES

_NVIDIAS = re.compile(r"\[(lib(?:cu(?!da\.)|nccl|nv)\S+)\]")
_FUNCTION = re.compile(r" U ((?:_*cu|nccl|nv)\w+)(?:@(\S+))?$", re.M)
_RUNTIME = "libcudart"


def _output(*command):
    return subprocess.check_output(command, text=True)


def build_cuda_libraries(site_packages, folder):
    own = list(site_packages.glob("torch/lib/*.so"))
    names = set(_NVIDIAS.findall(_output("readelf", "--dynamic", *own)))
    runtime = next(each for each in names if each.startswith(_RUNTIME))
    in_driver = _output("nm", "-D", "--defined-only", standin_folder() / "libcuda.so.1").split()
    by_library, versions = defaultdict(set), {}
    for function, version in _FUNCTION.findall(_output("nm", "-Du", *own)):
        library = next((e for e in names if e.startswith(f"lib{version.lower()}_")), version)
        if function not in in_driver:
            by_library[library or runtime].add(function)
            versions[library] = version
    # PyTorch opens NVML by name, and takes the one that the runtime has brought along.
    nvml, allocator = "libnvidia-ml.so.1", site_packages / "torch/lib/libc10_cuda.so"
    by_library[nvml] = set(re.findall(r"^nvml[A-Z]\w+[^_\W]$", _output("strings", allocator), re.M))
    headers = os.environ["GPULEAK_TEST_CUDA_HEADERS"]
    for name in (nvml, *names):
        stubs, script = folder / f"{name}.c", folder / f"{name}.map"
        stubs.write_text(
            "".join(
                f"__attribute__((weak)) int {each}(void) {{ return 0; }}\n"
                for each in by_library[name]
            )
        )
        script.write_text(f"{versions.get(name, '')} {{ global: *; }};")
        command = ["cc", "-shared", "-fPIC", "-o", folder / name, stubs, f"-Wl,-soname,{name}"]
        if name == runtime:
            command += [SOURCES / "mocks/cudart.c", "-O1", "-Wall", "-Werror", f"-I{headers}"]
            command += [f"-L{standin_folder()}", "-l:libcuda.so.1", "-Wl,--no-as-needed"]
            command += [folder / nvml, f"-Wl,--disable-new-dtags,-rpath,{folder}"]
        subprocess.run([*command, f"-Wl,--version-script,{script}"], check=True)
