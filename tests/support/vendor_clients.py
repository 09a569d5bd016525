"""Real transports and runtimes on the AMD and Intel stand-ins, as .ci/vendor-clients has them."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

from gpuleak.system.installation import standin_folder
from gpuleak.system.vendors import AMD, INTEL

FOLDER = Path(os.environ.get("GPULEAK_TEST_VENDOR_CLIENTS", "/nonexistent"))
MPICH = Path(os.environ.get("GPULEAK_TEST_MPICH", "/nonexistent"))
DEBIAN = FOLDER / "debian13"
HEADERS = DEBIAN / "usr/include"


class Client(NamedTuple):
    vendor: str
    source: str
    command: list
    variables: dict

    @property
    def environment(self):
        return {**os.environ, **self.variables}


def _only(folder, *names):
    """An include folder with these alone, since Debian 13's others are not for this glibc."""
    folder.mkdir()
    for name in names:
        (folder / name).symlink_to(HEADERS / name)
    return f"-isystem{folder}"


def ucx(ported, folder):
    libraries = DEBIAN / "usr/lib/x86_64-linux-gnu"
    program = ported("amd").build(
        "clients/ucx",
        _only(folder / "include", "ucp", "ucs", "uct"),
        str(libraries / "libucp.so"),
        f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,--allow-shlib-undefined",
        f"-Wl,--disable-new-dtags,-rpath,{libraries}",
    )
    return Client("amd", "clients/ucx", [program], {"UCX_LOG_LEVEL": "error"})


def hip(programs, folder):
    flags = (_only(folder / "include", "hip"), "-D__HIP_PLATFORM_AMD__")
    runtime = (f"{FOLDER}/hip/lib/libamdhip64.so", f"-Wl,-rpath,{FOLDER}/hip/lib")
    pool = programs.library("mocks/hip_pool", output="libc10_hip.so", link_driver=False)
    program = programs.build("clients/hip", *flags, str(pool), *runtime, link_driver=False)
    return Client("amd", "clients/hip", [program], {})


def fabric(ported, folder, vendor):
    # libfabric opens the runtime by the name that its development package has.
    (folder / "libhsa-runtime64.so").symlink_to(standin_folder(AMD) / AMD.library)
    program = ported(vendor).build(
        "clients/fabric",
        f"-DINTERFACE=FI_HMEM_{'ROCR' if vendor == 'amd' else 'ZE'}",
        f"-isystem{FOLDER}/libfabric/include",
        f"{FOLDER}/libfabric/lib/libfabric.so",
        f"-Wl,-rpath,{FOLDER}/libfabric/lib",
    )
    variables = {"LD_LIBRARY_PATH": str(folder)} if vendor == "amd" else {}
    return Client(vendor, "clients/fabric", [program], variables)


def level_zero_driver(folder):
    """The stand-in as a driver for the real loader: its functions, in the loader's tables."""
    standin = shutil.copy(standin_folder(INTEL) / INTEL.library, folder / "libze_standin.so")
    text = "".join(
        (HEADERS / f"level_zero/{api}_ddi.h").read_text() for api in ("ze", "zet", "zes")
    )
    structs = re.findall(r"typedef struct \w+\s*{([^}]*)} (\w+_dditable_t);", text)
    tables = {name: members for members, name in structs}
    lines = [
        "#include <dlfcn.h>",
        *(f"#include <level_zero/{e}_ddi.h>" for e in ("ze", "zet", "zes")),
    ]
    # The C library's own dlsym, since the hook has no part in what a driver does inside.
    lines += [
        "static void *find(const char *name) {",
        '  __typeof__(dlsym) *look_up = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");',
        f'  return look_up(dlopen("{standin}", RTLD_NOW), name);',
        "}",
    ]
    for getter, table in re.findall(
        r"^(ze[st]?Get\w+ProcAddrTable)\([^)]*?(\w+_dditable_t)\*", text, re.M
    ):
        lines.append(f"ze_result_t {getter}(ze_api_version_t version, {table} *table) {{")
        for api, name, member in re.findall(r"(ze[st]?)_pfn(\w+)_t\s+(\w+);", tables[table]):
            lines.append(f'  table->{member} = find("{api}{name}");')
        lines.append("  return ZE_RESULT_SUCCESS;\n}")
    (folder / "driver.c").write_text("\n".join(lines))
    include = _only(folder / "include", "level_zero")
    driver = folder / "libze_driver.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", include, folder / "driver.c", "-o", driver], check=True
    )
    return driver


def intel_mpi(ported, folder):
    root = FOLDER / "intel-mpi"
    program = ported("intel").build(
        "clients/mpi",
        f"-isystem{MPICH}/include",
        f"{root}/lib/libmpi.so.12",
        f"-Wl,--disable-new-dtags,-rpath,{root}/lib:{FOLDER}/ze/lib",
    )
    variables = {
        "ZE_ENABLE_ALT_DRIVERS": str(level_zero_driver(folder)),
        "I_MPI_ROOT": str(root),
        "I_MPI_OFFLOAD": "1",
        "I_MPI_FABRICS": "shm",
        "PATH": f"{root}/bin:{os.environ['PATH']}",
    }
    return Client("intel", "clients/mpi", [root / "bin/mpiexec", "-n", "2", program], variables)
