"""The versions and settings that a bug report needs."""

from collections import defaultdict

from gpuleak.diagnosis.stacks.libraries import library_of_module, real_name_and_version
from gpuleak.system.vendors import first_vendor
from gpuleak.trace.model import Trace
from gpuleak.trace.ranks import RANK_VARIABLES

_MOST_VALUES = 4


def _joined(values: dict[str, set[str]]) -> dict[str, str]:
    """Each name's values in one string, since nodes and ranks may differ."""
    return {
        name: " | ".join(sorted(each)[:_MOST_VALUES]) + " | ..." * (len(each) > _MOST_VALUES)
        for name, each in values.items()
    }


def find_versions(trace: Trace) -> dict[str, str]:
    versions: dict[str, set[str]] = defaultdict(set)
    versions["gpuleak"].add(trace.gpuleak_version)
    for node in trace.nodes:
        if node.driver_version:
            title = first_vendor(each.vendor for each in node.devices).title
            versions[f"{title} driver"].add(node.driver_version)
    for module in trace.modules:
        library = library_of_module(module.path)
        # A package may bundle a system library, which then carries the package's version.
        if module.version and library and not library.is_plumbing:
            name, version = real_name_and_version(library.name, module.version)
            versions[name].add(version or "unknown")
    return _joined(versions)


def find_settings(trace: Trace) -> dict[str, str]:
    settings: dict[str, set[str]] = defaultdict(set)
    for process in (process for node in trace.nodes for process in node.processes):
        for name, value in process.settings.items():
            if name not in RANK_VARIABLES:
                settings[name].add(value)
    return _joined(dict(sorted(settings.items())))
