"""Settings that stop a library from holding memory, best first.

A setting is `tried` only for releases on which it stopped the growth on a real GPU. Open MPI's
rcache_rgpusm_rcache_size_limit is absent on purpose: it is compared with one entry at a time, so
it either does nothing or makes the leak worse.
"""

from typing import NamedTuple

Version = tuple[int, ...]


class Entry(NamedTuple):
    library: str
    component: str | None
    holds: str
    """The kind of reference that it acts on."""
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


_OFF = ("false", "f", "no", "n", "off", "disabled", "0")
_OPEN_MPI = ((4, 1), (5, 0))

CATALOGUE = (
    Entry(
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
    Entry(
        "Open MPI",
        "smcuda",
        "ipc-mapping",
        "OMPI_MCA_btl_smcuda_use_cuda_ipc",
        "0",
        "copies through the host",
        tried_on=_OPEN_MPI,
        also_in_force=_OFF,
    ),
    Entry(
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
    Entry(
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
