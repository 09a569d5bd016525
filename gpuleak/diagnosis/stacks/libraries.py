"""Which library a frame belongs to."""

import functools
import os
import re
from typing import NamedTuple

from gpuleak.diagnosis.model import StackFrame


class Library(NamedTuple):
    """A library that gpuleak knows by its files."""

    name: str
    component: str | None = None
    is_plumbing: bool = False
    """Whether it only acts for its caller, and so is never the one to blame."""


_PLUMBING = Library("system", is_plumbing=True)

# By file name, first match: static functions get inlined or renamed, and modules do not.
_MODULES = [
    (re.compile(pattern), library)
    for pattern, library in (
        (r"libcuda\.so|libcudart|libucm", _PLUMBING),
        (r"libhsa-runtime|libamdhip|libze_|libsycl|libur_|libumf|libpi_level_zero", _PLUMBING),
        (r"lib(c|dl|pthread|stdc\+\+|gcc_s|gomp|ffi|asan|tsan)[.-]|ld-linux", _PLUMBING),
        (r"(lib)?python[\d.]*t?(\.so|$)|_ctypes\.", _PLUMBING),
        (r"mca_(rcache_r?gpusm|btl_smcuda)", Library("Open MPI", "smcuda")),
        (r"(lib)?mca_|libopen-(pal|rte)|libmpi_(mpifh|usempi)|liboshmem", Library("Open MPI")),
        (r"libmpi_(gtl|cray|gnu|nvidia|intel)", Library("Cray MPICH")),
        (r"libmpich|libmpi(fort|cxx)?\.so\.(0|12)(\.|$)", Library("MPICH")),
        (r"libmpi\.so\.[2-9]\d", Library("Open MPI")),
        (r"libmpi[._]", Library("MPI")),
        (r"libuc[pst][._]", Library("UCX")),
        (r"libucc", Library("UCC")),
        (r"libfabric|lib\w+-fi\.so", Library("libfabric")),
        (r"libpsm2", Library("PSM2")),
        (r"libnccl", Library("NCCL")),
        (r"librccl", Library("RCCL")),
        (r"libccl[._]", Library("oneCCL")),
        (r"lib(roc|hip)(blas|fft|solver|sparse|rand)|libMIOpen", Library("ROCm libraries")),
        (r"libnvshmem", Library("NVSHMEM")),
        (r"libibverbs|libmlx[45]|libefa|libcxi|libgdrapi", _PLUMBING),
        (r"libcufile", Library("cuFile")),
        (r"cuda_utils\.|__triton_launcher", Library("Triton")),
        (r"lib(torch|c10)", Library("PyTorch")),
        (r"lib(cublas|cudnn|cufft|cusolver|cusparse|curand|cupti)", Library("CUDA libraries")),
    )
]
_FOLDERS = {
    "/cuda/bindings/": _PLUMBING,
    "/cuda/core/": _PLUMBING,
    "/mpi4py/": _PLUMBING,
    "/_pytest/": _PLUMBING,
    "/pluggy/": _PLUMBING,
    "/triton/": Library("Triton"),
    "/cupyx/": Library("CuPy"),
    "/jax/": Library("JAX"),
    "/cupy/": Library("CuPy"),
    "/cupy_backends/": Library("CuPy"),
    "/torch/": Library("PyTorch"),
    "/jaxlib/": Library("JAX"),
    "/jax_plugins/": Library("JAX"),
}
_COMPONENTS = {
    "uct_cuda_ipc_": "cuda_ipc",
    "uct_rocm_ipc_": "rocm_ipc",
    "mca_rcache_rgpusm_": "smcuda",
}

# A static CUDA runtime lives inside the program's own module.
_RUNTIME_FUNCTION = re.compile(
    r"cuda[A-Z]|__cudart|libcudart_static|cudart::|cudaError(_t)? cuda[A-Z]"
)
_DEMOS_BINDINGS = "/gpuleak/workflows/programs/runtimes.py"
_STANDARD_LIBRARY = re.compile(r"<frozen |<eval_with_key>|.*/lib(64)?/python3\.\d+t?/")
_SYSTEM_SOURCE = re.compile(
    r"/usr/include/|.*/include/(c\+\+/|cuda_runtime|cccl/|thrust/|hip/|sycl/)"
)


@functools.lru_cache(maxsize=1 << 16)
def library_of(frame: StackFrame) -> Library | None:
    """The library that a frame is in. None for the user's own code and for unknown libraries."""
    path = frame.module or frame.file or ""
    name = os.path.basename(frame.module or "")
    found = next((library for pattern, library in _MODULES if pattern.match(name)), None)
    if "/torchinductor_" in path:
        found = Library("PyTorch")
    elif path.endswith(_DEMOS_BINDINGS) or (
        _STANDARD_LIBRARY.match(path) and "-packages/" not in path
    ):
        found = _PLUMBING
    if found is None and "-packages/" in path:
        inside = path[path.rindex("-packages/") + len("-packages") :]
        found = next((each for folder, each in _FOLDERS.items() if inside.startswith(folder)), None)
    function = frame.function or ""
    if found:
        prefix = next((prefix for prefix in _COMPONENTS if function.startswith(prefix)), None)
        return found._replace(component=_COMPONENTS[prefix]) if prefix else found
    if (_RUNTIME_FUNCTION.match(function) and not frame.line) or function == "_start":
        return _PLUMBING
    return _PLUMBING if not path or _SYSTEM_SOURCE.match(frame.file or "") else None


def library_of_module(path: str) -> Library | None:
    return library_of(StackFrame(None, None, None, path, 0))


DERIVED_FROM = {"MVAPICH": "MPICH", "Intel MPI": "MPICH"}
"""Libraries that have another's file names. Finding ids go by the file names."""


def real_name_and_version(name: str, version: str | None) -> tuple[str, str | None]:
    """A library's name and release, telling a derived one such as MVAPICH from its origin.

    The hook puts a derived library's own name before its release.
    """
    for own_name, origin in DERIVED_FROM.items():
        if origin == name and version and f"{version} ".startswith(f"{own_name} "):
            return own_name, version[len(own_name) + 1 :] or None
    return name, version


POOLING_LIBRARIES = {
    "PyTorch": "torch.cuda.memory._record_memory_history() and _dump_snapshot()",
    "CuPy": "cupy.cuda.memory_hooks.LineProfileHook",
    "JAX": "jax.profiler.save_device_memory_profile()",
}
"""The frameworks with a caching allocator, and how to see inside it."""


def pool_of(module_path: str) -> str | None:
    """The framework with a caching allocator that a module belongs to."""
    library = library_of_module(module_path)
    return library.name if library and library.name in POOLING_LIBRARIES else None
