"""The settings of `check`, from gpuleak.toml or pyproject.toml and from the command line."""

import contextlib
import difflib
import itertools
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate.policy import Policy
from gpuleak.diagnosis.gate.suppressions import parse_suppressions
from gpuleak.diagnosis.selection import EVERYTHING, Selection
from gpuleak.errors import GpuleakError
from gpuleak.system.files import read_text
from gpuleak.system.log import logger
from gpuleak.system.units import (
    log_safe,
    nearest_rate,
    nearest_size,
    parse_bytes,
    parse_count,
    parse_rate,
)
from gpuleak.trace.reader import read_trace

_BUDGETS: dict[str, Callable[[str], float | None]] = {
    "max-bytes": parse_bytes,
    "max-count": parse_count,
    "max-rate": parse_rate,
    "max-unexplained": parse_bytes,
    "max-undecided": parse_bytes,
    "max-undecided-count": parse_count,
    "max-growth": parse_bytes,
    "max-bytes-per-step": parse_bytes,
    "max-bytes-per-rank": parse_bytes,
}
_NAMES = (*_BUDGETS, "baseline", "suppressions")
_TABLE = ("tool", "gpuleak")
_MOST_MENTIONS = 50

_Keys = tuple[str, ...]


class _Setting(NamedTuple):
    value: object
    origin: str
    folder: Path


def load_policy(
    options: Mapping[str, object], file: Path | None = None, selection: Selection = EVERYTHING
) -> Policy:
    """`options` come from the command line and win. Their keys have underscores.

    A baseline is narrowed to `selection`, as the run that it is compared with.
    """
    file = file or _find_file()
    settings = _read_file(file) if file else {}
    for key, value in options.items():
        name = key.replace("_", "-")
        if value not in (None, ()):
            settings[name] = _Setting(value, f"--{name}", Path())
    fields: dict[str, Any] = {
        name.replace("-", "_"): parse_budget(name, setting.value, setting.origin)
        for name, setting in settings.items()
        if name in _BUDGETS
    }
    for path in _paths(settings.get("baseline")):
        baseline = read_trace(path)
        try:
            fields["baseline"] = diagnose(baseline, selection)
        except GpuleakError as error:
            raise GpuleakError(f"In the baseline {path}: {error}") from None
    paths = _paths(settings.get("suppressions"))
    found = [each for path in paths for each in parse_suppressions(read_text(path), str(path))]
    return Policy(**fields, suppressions=found)


def parse_budget(name: str, value: object, origin: str) -> float:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if is_number and isinstance(value, int | float) and 0 <= value < math.inf:
        return value
    if isinstance(value, str) and (parsed := _BUDGETS[name](value)) is not None:
        return parsed
    raise GpuleakError(f"{origin}: `{value}` is not a valid {name}. {_advice(name, str(value))}")


def _advice(name: str, text: str) -> str:
    """A correction is offered only where it means what was written."""
    if name.endswith("-count"):
        return "Write a whole number, such as 100."
    is_rate = name == "max-rate"
    if meant := nearest_rate(text) if is_rate else nearest_size(text):
        return f"Did you mean `{meant}`?"
    if text.lower().rstrip("s ").endswith(("step", "iteration")):
        return "For each step, give max-bytes-per-step a size alone."
    if is_rate:
        return "Write a size, a slash and one of s, min, h, day or week."
    if nearest_rate(text):
        return "It takes a size. A rate goes in max-rate."
    return "Write a number that is not negative, and one of B, KiB, MiB, GiB or TiB."


def _paths(setting: _Setting | None) -> list[Path]:
    if setting is None:
        return []
    values = setting.value if isinstance(setting.value, list | tuple) else [setting.value]
    if not all(isinstance(each, str | Path) and "\0" not in str(each) for each in values):
        raise GpuleakError(f'{setting.origin}: a file name is needed, such as "gpuleak.supp".')
    return [setting.folder / str(each) for each in values]


def _find_file() -> Path | None:
    """The nearest, up to the top of the repository. The folders above may be anyone's."""
    folders = [Path.cwd(), *Path.cwd().parents]
    top = next((at for at, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[: top + 1]:
        own, shared = folder / "gpuleak.toml", folder / "pyproject.toml"
        if own.is_file():
            return own
        if shared.is_file() and _has_settings(shared):
            return shared
    return None


def _has_settings(pyproject: Path) -> bool:
    text = read_text(pyproject)
    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError):
        # Reading it then says what is wrong. Other tools' mistakes are their own business.
        return "tool.gpuleak" in text
    return "gpuleak" in document or _find(document, _TABLE) is not None


def _read_file(path: Path) -> dict[str, _Setting]:
    text = read_text(path)
    try:
        document = tomli.loads(text)
    except (ValueError, RecursionError) as error:
        place = f"{path}:{error.lineno}" if isinstance(error, tomli.TOMLDecodeError) else path
        raise GpuleakError(
            f"{place}: not valid TOML ({error}). "
            'A setting looks like max-bytes = "64MiB", with the quotes.'
        ) from None
    settings: dict[str, _Setting] = {}
    for keys, is_read in _keys_meant_for_us(path, document):
        key, name = keys[-1], _name_of(keys[-1])
        origin = _origin(path, text, keys)
        if not is_read:
            _warn(f"{origin}: `{key}` is ignored. Settings go under [tool.gpuleak].")
        elif name in _NAMES:
            if name in settings:
                _warn(f"{settings[name].origin}: {name} is ignored, because {origin} sets it too.")
            settings[name] = _Setting(_find(document, keys), origin, path.parent)
        else:
            nearest = difflib.get_close_matches(name, _NAMES, 1)
            advice = f"Did you mean `{nearest[0]}`?" if nearest else f"Use {', '.join(_NAMES)}."
            raise GpuleakError(f"{origin}: there is no setting `{key}`. {advice}")
    return settings


def _keys_meant_for_us(path: Path, document: dict[str, Any]) -> Iterator[tuple[_Keys, bool]]:
    """Each with whether it is read. Outside [tool.gpuleak], a file may be other tools' too."""
    table, is_shared = _find(document, _TABLE), path.name == "pyproject.toml"
    if not isinstance(table, dict | None):
        raise GpuleakError(f"{path}: tool.gpuleak is not a table. Write [tool.gpuleak].")
    for key, value in document.items():
        if not is_shared and (table is None or _name_of(key) in _NAMES):
            yield (key,), True
        elif key == "gpuleak" or not isinstance(value, dict):
            yield (key,), False
    yield from (((*_TABLE, key), True) for key in table or ())


def _name_of(key: str) -> str:
    return key.lower().replace("_", "-")


def _find(value: object, keys: _Keys) -> object:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _origin(path: Path, text: str, keys: _Keys) -> str:
    """The parser gives no positions, but a key is where changing its name makes it vanish."""
    mentions = re.finditer(rf"(?<![\w-]){re.escape(keys[-1])}(?![\w-])", text)
    for at in (each.start() for each in itertools.islice(mentions, _MOST_MENTIONS)):
        with contextlib.suppress(ValueError, RecursionError):
            if _find(tomli.loads(f"{text[:at]}_{text[at:]}"), keys) is None:
                return f"{path}:{text.count(chr(10), 0, at) + 1}"
    return str(path)


def _warn(message: str) -> None:
    logger.warning("%s", message)
    print(log_safe(f"gpuleak: {message}"), file=sys.stderr)
