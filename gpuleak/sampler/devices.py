"""This node's devices, of every vendor."""

from collections.abc import Callable, Sequence

from gpuleak.errors import GpuleakError
from gpuleak.sampler.node_log import Gpu, Inventory, Reading
from gpuleak.sampler.nvml import Nvml
from gpuleak.sampler.source import Source, SourceUnavailable
from gpuleak.system.log import logger

SOURCES: Sequence[Callable[[], Source]] = (Nvml,)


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
            raise SourceUnavailable("; ".join(problems))
        self._sources = {gpu.uuid: source for source in sources for gpu in source.gpus}
        self.inventory = Inventory(
            ", ".join(each.driver_version for each in sources),
            [gpu for source in sources for gpu in source.gpus],
        )

    def read(self, uuid: str, with_processes: bool) -> Reading:
        return self._sources[uuid].read(uuid, with_processes)

    def pids_on(self, names: Sequence[str]) -> frozenset[int]:
        """The processes on some GPUs. Each name is `all`, a number, or the start of a UUID."""
        uuids = [gpu.uuid for name in names for gpu in self._named(name)]
        return frozenset(pid for uuid in uuids for pid in self._sources[uuid].pids_on(uuid))

    def _named(self, name: str) -> list[Gpu]:
        start = _without_prefix(name)
        if chosen := [
            each
            for each in self.inventory.gpus
            if name.lower() in ("all", str(each.number))
            or (len(start) > 3 and _without_prefix(each.uuid).startswith(start))
        ]:
            return chosen
        numbers = dict.fromkeys(str(each.number) for each in self.inventory.gpus)
        raise GpuleakError(f"There is no GPU `{name}` here. Name one of {', '.join(numbers)}, all.")


def _without_prefix(uuid: str) -> str:
    return uuid.lower().removeprefix("gpu-").removeprefix("mig-")
