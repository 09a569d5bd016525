"""Settings that stop a library from holding memory, best first.

A setting is `tried` only for releases on which it stopped the growth on a real GPU. Open MPI's
rcache_rgpusm_rcache_size_limit is absent on purpose: it is compared with one entry at a time, so
it either does nothing or makes the leak worse.
"""

from typing import NamedTuple

Version = tuple[int, ...]


class KnownSetting(NamedTuple):
    """A remedy, and the library, releases and references that it is for."""

    library: str
    component: str | None
    holds: str
    """The kinds of reference that it acts on, with spaces between."""
    variable: str
    value: str
    cost: str
    since: Version = ()
    before: Version | None = None
    tried_on: tuple[Version, ...] = ()
    danger: str | None = None
    dangerous_before: Version = ()
    also_in_force: tuple[str, ...] = ()
    """Other spellings of the same value."""
    new_name: str | None = None
    """A variable that releases from `new_name_since` read when `variable` is unset."""
    new_name_since: Version = ()
    not_for: str | None = None
    """A component that it does not reach."""


_OFF = ("false", "f", "no", "n", "off", "disabled", "0")
_ANY_RELEASE = (10**9,)
_OPEN_MPI = ((4, 1), (5, 0))
_UCX_IPC_CACHE = (
    KnownSetting(
        "UCX",
        None,
        "ipc-mapping",
        "UCX_CUDA_IPC_CACHE_MAX_REGIONS",
        "4",
        "keeps 4 mappings a peer",
        since=(1, 21),
        tried_on=((1, 22),),
        also_in_force=("0", "1", "2", "3"),
    ),
    KnownSetting(
        "UCX",
        None,
        "ipc-mapping",
        "UCX_CUDA_IPC_CACHE",
        "n",
        "reopens for each transfer",
        tried_on=((1, 22),),
        danger="It crashed UCX releases of 2019 with a double unmap.",
        dangerous_before=(1, 8),
        also_in_force=_OFF,
    ),
)

CATALOGUE = (
    KnownSetting(
        "Open MPI",
        "smcuda",
        "ipc-mapping",
        "OMPI_MCA_rcache_rgpusm_leave_pinned",
        "0",
        "reopens for each transfer",
        since=(2,),
        tried_on=_OPEN_MPI,
        also_in_force=_OFF,
    ),
    KnownSetting(
        "Open MPI",
        "smcuda",
        "ipc-mapping",
        "OMPI_MCA_btl_smcuda_use_cuda_ipc",
        "0",
        "copies through the host",
        tried_on=_OPEN_MPI,
        also_in_force=_OFF,
    ),
    *_UCX_IPC_CACHE,
    # Imports of virtual and pool memory share that cache. UCX's own buffers are not in it.
    *(
        each._replace(
            holds="memory-mapping memory-handle pool-import",
            since=max(each.since, (1, 18)),
            tried_on=(),
            not_for="cuda_copy",
        )
        for each in _UCX_IPC_CACHE
    ),
    KnownSetting(
        "UCX",
        None,
        "registration",
        "UCX_RCACHE_MAX_REGIONS",
        "64",
        "registers again beyond 64 buffers",
        since=(1, 11),
    ),
    KnownSetting(
        "UCX",
        None,
        "registration",
        "UCX_RCACHE_ENABLE",
        "n",
        "registers for each transfer",
        since=(1, 13),
        also_in_force=_OFF,
    ),
    # Until 1.16 the InfiniBand transport has a cache of its own, which UCX_RCACHE_ENABLE leaves on.
    KnownSetting(
        "UCX",
        None,
        "registration",
        "UCX_IB_REG_METHODS",
        "direct",
        "registers for each transfer; from 1.13 it may need UCX_RCACHE_ENABLE=n too",
        since=(1, 3),
        before=(1, 16),
    ),
    KnownSetting(
        "Open MPI",
        None,
        "registration host-registration",
        "OMPI_MCA_mpi_leave_pinned",
        "0",
        "registers for each transfer",
        also_in_force=_OFF,
    ),
    KnownSetting(
        "libfabric",
        None,
        "registration",
        "FI_MR_CUDA_CACHE_MONITOR_ENABLED",
        "0",
        "registers GPU buffers for each use",
        since=(1, 11),
        also_in_force=_OFF,
        not_for="psm3",
    ),
    KnownSetting(
        "libfabric",
        None,
        "registration descriptor ipc-mapping",
        "FI_MR_CACHE_MAX_COUNT",
        "16",
        "keeps 16 entries, of any memory",
        since=(1, 8),
        also_in_force=tuple(map(str, range(16))),
        not_for="psm3",
    ),
    KnownSetting(
        "libfabric",
        None,
        "registration descriptor",
        "FI_EFA_MR_MAX_CACHED_COUNT",
        "16",
        "keeps 16 entries; only for the efa provider, which ignores FI_MR_CACHE_MAX_COUNT",
        since=(1, 8),
        also_in_force=tuple(map(str, range(1, 16))),  # 0 asks for the adapter's own limit
        not_for="psm3",
    ),
    KnownSetting(
        "libfabric",
        "psm3",
        "ipc-mapping",
        "PSM3_CUDA_MEMCACHE_SIZE",
        "4",
        "keeps at most 4 mappings",
        since=(1, 12),
        also_in_force=("1", "2"),  # it must be a power of two
    ),
    KnownSetting(
        "libfabric",
        "psm3",
        "ipc-mapping",
        "PSM3_CUDA_MEMCACHE_ENABLED",
        "0",
        "reopens for each transfer",
        since=(1, 12),
    ),
    KnownSetting(
        "MPICH",
        None,
        "ipc-mapping",
        "MPIR_CVAR_CH4_IPC_GPU_HANDLE_CACHE",
        "disabled",
        "reopens for each transfer",
        since=(4, 2),
        before=(5, 1),
    ),
    KnownSetting(
        "MPICH",
        None,
        "ipc-mapping",
        "MPIR_CVAR_CH4_IPC_GPU_HANDLE_CACHE",
        "0",
        "reopens for each transfer; later releases refuse this value",
        since=(3, 4),
        before=(4, 2),
    ),
    KnownSetting(
        "MPICH",
        None,
        "ipc-mapping",
        "MPIR_CVAR_CH4_IPC_GPU_CACHE_SIZE",
        "0",
        "reopens for each transfer",
        since=(5, 1),
    ),
    KnownSetting(
        "MVAPICH",
        None,
        "ipc-mapping",
        "MPIR_CVAR_CH4_IPC_GPU_HANDLE_CACHE",
        "disabled",
        "reopens for each transfer",
        since=(4,),
        new_name="MVP_CH4_IPC_GPU_HANDLE_CACHE",
    ),
    KnownSetting(
        "MVAPICH",
        None,
        "ipc-mapping",
        "MPIR_CVAR_CH4_IPC_GPU_HANDLE_CACHE",
        "0",
        "reopens for each transfer; later releases refuse this value",
        since=(3,),
        before=(4,),
    ),
    KnownSetting(
        "MVAPICH",
        None,
        "ipc-mapping",
        "MV2_CUDA_ENABLE_IPC_CACHE",
        "0",
        "reopens for each transfer",
        before=(3,),
    ),
    KnownSetting(
        "Cray MPICH",
        None,
        "ipc-mapping",
        "MPICH_GPU_IPC_ENABLED",
        "0",
        "copies through the host",
    ),
    KnownSetting(
        "Cray MPICH",
        None,
        "ipc-mapping",
        "MPICH_GPU_IPC_CACHE_MAX_SIZE",
        "8",
        "keeps 8 mappings",
        danger="Users report crashes with a small cache.",
        dangerous_before=_ANY_RELEASE,
    ),
    KnownSetting(
        "PSM2",
        None,
        "ipc-mapping",
        "PSM2_CUDA_MEMCACHE_SIZE",
        "4",
        "keeps 4 mappings",
        also_in_force=("1", "2"),  # it must be a power of two
    ),
    KnownSetting(
        "PSM2",
        None,
        "ipc-mapping",
        "PSM2_CUDA_MEMCACHE_ENABLED",
        "0",
        "reopens for each transfer",
    ),
    KnownSetting(
        "NCCL",
        None,
        "registration ipc-mapping memory-handle memory-mapping",
        "NCCL_LOCAL_REGISTER",
        "0",
        "copies through NCCL's own buffers",
        since=(2, 19),
    ),
    KnownSetting(
        "PyTorch",
        None,
        "device-memory",
        "PYTORCH_CUDA_ALLOC_CONF",
        "expandable_segments:True",
        "helps only if sizes vary and the pool fragments; frees nothing that the program keeps",
        since=(2, 1),
        tried_on=((2, 11),),
        danger="Its memory has no CUDA IPC handle, so an MPI library cannot share it that way.",
        dangerous_before=_ANY_RELEASE,
        new_name="PYTORCH_ALLOC_CONF",
        new_name_since=(2, 10),  # 2.9 knows the name, but not for this option
    ),
)
