"""This node's devices, of every vendor."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from gpuleak.errors import GpuleakError
from gpuleak.sampler.amdgpu import open_amdgpu
from gpuleak.sampler.node_log import Gpu, Inventory, Reading
from gpuleak.sampler.nvml import Nvml
from gpuleak.sampler.source import SIMULATED_VERSION, Source, SourceUnavailable
from gpuleak.sampler.sysman import Sysman
from gpuleak.system.log import logger
from gpuleak.system.vendors import VENDORS

SOURCES: Sequence[Callable[[], Source]] = (Nvml, open_amdgpu, Sysman)
"""In the order of the vendors' table."""


class Devices:
    """Passes each question to the device's source. Raises SourceUnavailable if there is none."""

    def __init__(self) -> None:
        sources, problems = [], []
        for open_source in SOURCES:
            try:
                sources.append(open_source())
            except SourceUnavailable as error:
                logger.debug("%s is unavailable: %s", open_source, error)
                problems.append(str(error))
        if not sources:
            raise SourceUnavailable(problems[0], dict(zip(VENDORS, problems, strict=False)))
        sources = [each for each in sources if each.driver_version == SIMULATED_VERSION] or sources
        self._sources = {gpu.uuid: source for source in sources for gpu in source.gpus}
        gpus = [replace(gpu, driver_version=e.driver_version) for e in sources for gpu in e.gpus]
        self.inventory = Inventory(sources[0].driver_version, gpus)

    def read(self, uuid: str, with_processes: bool) -> Reading:
        return self._sources[uuid].read(uuid, with_processes)

    def pids_on(self, names: Sequence[str]) -> frozenset[int]:
        """The processes on some GPUs.

        Each name is `all`, a number, or the start of a UUID or a PCI address.
        """
        uuids = [gpu.uuid for name in names for gpu in self._named(name)]
        return frozenset(pid for uuid in uuids for pid in self._sources[uuid].pids_on(uuid))

    def _named(self, name: str) -> list[Gpu]:
        start = _without_prefix(name)
        if chosen := [
            each
            for each in self.inventory.gpus
            if name.lower() in ("all", str(each.number))
            or (len(start) > 3 and _without_prefix(each.uuid).startswith((start, f"0000:{start}")))
        ]:
            return chosen
        numbers = dict.fromkeys(str(each.number) for each in self.inventory.gpus)
        raise GpuleakError(f"There is no GPU `{name}` here. Name one of {', '.join(numbers)}, all.")


def _without_prefix(uuid: str) -> str:
    return uuid.lower().removeprefix("gpu-").removeprefix("mig-")
