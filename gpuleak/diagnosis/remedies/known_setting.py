"""What the catalogue says of each setting."""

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
    vendors: str = "nvidia amd intel"
    tried_on_standin: tuple[Version, ...] = ()
    """For vendors without a real GPU, the releases with which it worked on their stand-ins."""


OFF = ("false", "f", "no", "n", "off", "disabled", "0")
ANY_RELEASE = (10**9,)
