"""Chooses the catalogue's entries that fit a finding, in the form that the launcher takes."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from gpuleak.diagnosis.model import Attribution, Remedy
from gpuleak.diagnosis.remedies.catalogue import CATALOGUE
from gpuleak.diagnosis.remedies.known_setting import KnownSetting, Version
from gpuleak.launch.launchers import is_mpi_launcher
from gpuleak.system.vendors import NVIDIA, Vendor

MCA_PREFIX = "OMPI_MCA_"
# These only choose a remedy. As an attribution's component they would change its finding's id.
_INNER_COMPONENTS = {
    "psm3": re.compile(r"psm3|^am_cuda_memhandle"),
    "cuda_copy": re.compile(r"^uct_cuda_copy_"),
}


def find_remedies(
    holder: Attribution,
    holds: str,
    settings: Sequence[Mapping[str, str]],
    command: Sequence[str],
    vendor: Vendor = NVIDIA,
) -> Iterator[Remedy]:
    """The remedies for a holder of one kind of reference, but for those already in force.

    `settings` has the variables of each holding process.
    """
    version, component = _version_of(holder), _component_of(holder, settings[0])
    for entry in CATALOGUE:
        if (
            entry.library == holder.library
            and vendor.name in entry.vendors.split()
            and holds in entry.holds.split()
            and entry.component in (None, component)
            and not (component and component == entry.not_for)
            and _fits_version(entry, version)
            and not all(_is_in_force(entry, version, each) for each in settings)
        ):
            yield Remedy(
                setting=launcher_form(entry.variable, entry.value, command, settings[0]),
                tried=vendor.has_met_hardware and _is_among(version, entry.tried_on),
                cost=entry.cost,
                variable=entry.variable,
                value=entry.value,
                versions=_describe_versions(entry),
                danger=entry.danger if version < entry.dangerous_before else None,
                evidence="" if vendor.has_met_hardware else _evidence_for(entry, version),
            )


def _is_among(version: Version, releases: Sequence[Version]) -> bool:
    return any(version[: len(each)] == each for each in releases)


def _evidence_for(entry: KnownSetting, version: Version) -> str:
    return "stand-in" if _is_among(version, entry.tried_on_standin) else "read"


def is_any_remedy_in_force(holder: Attribution, holds: str, settings: Mapping[str, str]) -> bool:
    return any(
        entry.library == holder.library
        and holds in entry.holds.split()
        and _is_in_force(entry, _version_of(holder), settings)
        for entry in CATALOGUE
    )


def find_dangers_in_force(
    caller: Attribution, settings: Mapping[str, str], vendor: Vendor = NVIDIA
) -> Iterator[str]:
    """A warning for each setting in force that is dangerous in the calling library's release."""
    version = _version_of(caller)
    # A setting may have an entry for each kind of reference.
    yield from dict.fromkeys(
        f"{_variable_read(entry, version, settings)}={entry.value} is in force. {entry.danger}"
        for entry in CATALOGUE
        if entry.library == caller.library
        and vendor.name in entry.vendors.split()
        and version < entry.dangerous_before
        and _is_in_force(entry, version, settings)
    )


def _component_of(holder: Attribution, settings: Mapping[str, str]) -> str | None:
    names = [os.path.basename(e.module or "") for e in holder.stack]
    names += (each.function or "" for each in holder.stack)
    # A stripped libfabric does not show its provider in a stack.
    if holder.library == "libfabric" and settings.get("FI_PROVIDER", "").lower() == "psm3":
        return "psm3"
    found = (name for name, sign in _INNER_COMPONENTS.items() if any(map(sign.search, names)))
    return holder.component or next(found, None)


def _version_of(attribution: Attribution) -> Version:
    return tuple(map(int, re.findall(r"\d{1,9}", attribution.version or "")[:3]))


def _fits_version(entry: KnownSetting, version: Version) -> bool:
    return not version or (entry.since <= version and (not entry.before or version < entry.before))


def _variable_read(entry: KnownSetting, version: Version, settings: Mapping[str, str]) -> str:
    if entry.new_name and version >= entry.new_name_since and entry.variable not in settings:
        return entry.new_name
    return entry.variable


def _is_in_force(entry: KnownSetting, version: Version, settings: Mapping[str, str]) -> bool:
    """Whether the job already has this setting. Some variables hold a list of options."""
    value = settings.get(_variable_read(entry, version, settings), "")
    options = value.lower().replace(" ", "").split(",")
    return any(each in (entry.value.lower(), *entry.also_in_force) for each in options)


def _describe_versions(entry: KnownSetting) -> str:
    limits = [
        f"{word} {'.'.join(map(str, version))}"
        for word, version in (("from", entry.since), ("before", entry.before))
        if version
    ]
    return f"{entry.library} {' '.join(limits) or 'in any release'}"


def launcher_form(
    variable: str, value: str, command: Sequence[str], settings: Mapping[str, str]
) -> str:
    """Writes a setting as the command's launcher takes it.

    srun, torchrun and shells pass the environment on; mpirun needs telling.
    """
    value = shlex.quote(value)
    if any(map(is_mpi_launcher, command)):
        if "OMPI_COMM_WORLD_RANK" in settings:
            if variable.startswith(MCA_PREFIX):
                return f"--mca {variable.removeprefix(MCA_PREFIX)} {value}"
            return f"-x {variable}={value}"
        if "PMI_RANK" in settings:
            return f"-genv {variable} {value}"
    return f"{variable}={value}"
