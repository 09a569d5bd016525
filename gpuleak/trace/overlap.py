"""Keeps traces that a user names from counting one process or one GPU twice when merged."""

from typing import NamedTuple

from msgspec.structs import replace

from gpuleak.errors import GpuleakError
from gpuleak.trace.merging import identity_of
from gpuleak.trace.model import Gap, Node, Trace

_SHARED_GPU = Gap(
    "gpu-merged-twice",
    "Two of the merged traces measured one GPU. Their findings are added up, but only the first's "
    "growth counts. Trace all of a node's processes together.",
)


class _Source(NamedTuple):
    """The file and node in which a process or a GPU was seen."""

    file: str
    job: str
    node: object
    boot_id: str

    def is_another_recording(self, other: "_Source") -> bool:
        """Whether both would be in the merged trace. Of two copies of a node, only one is."""
        return self.file != other.file and self.node != other.node


class Overlaps:
    """Checks each trace against the processes and GPUs of those before it."""

    def __init__(self) -> None:
        self._processes: dict[object, list[_Source]] = {}
        self._gpus: dict[tuple[str, str], _Source] = {}

    def admit(self, trace: Trace, file: str) -> Trace:
        """Refuses a process that was seen before, and leaves out a GPU's second readings."""
        nodes = []
        for node in trace.nodes:
            source = _Source(file, trace.job, identity_of(node), node.boot_id)
            self._require_new_processes(node, source)
            nodes.append(self._without_second_readings(node, source))
        return replace(trace, nodes=nodes)

    def _require_new_processes(self, node: Node, source: _Source) -> None:
        for process in node.processes:
            key = process.pid, process.pid_namespace, process.start_ticks, process.rank
            earlier = self._processes.setdefault(key, [])
            for other in filter(source.is_another_recording, earlier):
                # A redacted trace has no boot id. Two nodes hardly agree on all of the key.
                is_redacted = not (source.boot_id and other.boot_id)
                if is_redacted or source.boot_id == other.boot_id:
                    raise GpuleakError(
                        f"{other.file} and {source.file} both recorded pid {process.pid}, which "
                        "would count twice. merge joins nodes, not times. Name one of the two, "
                        "compare them with `gpuleak diff`, or attach once for longer."
                    )
            earlier.append(source)

    def _without_second_readings(self, node: Node, source: _Source) -> Node:
        devices, gaps = list(node.devices), list(node.gaps)
        # Without a boot id, the UUIDs have been replaced too.
        for at, device in enumerate(node.devices if node.boot_id else ()):
            if not device.samples:
                continue
            first = self._gpus.setdefault((node.boot_id, device.uuid), source)
            # A launcher's tasks that follow each other on a node leave a part each.
            is_same_job = source.job and source.job == first.job
            if source.is_another_recording(first) and not is_same_job:
                devices[at] = replace(device, samples=[])
                gaps.append(_SHARED_GPU)
        return replace(node, devices=devices, gaps=list(dict.fromkeys(gaps)))
