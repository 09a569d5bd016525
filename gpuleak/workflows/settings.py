"""The settings of `check`, from gpuleak.toml or pyproject.toml and from the command line."""

import difflib
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate import Policy
from gpuleak.diagnosis.selection import EVERYTHING, Selection
from gpuleak.diagnosis.suppressions import parse_suppressions
from gpuleak.errors import GpuleakError
from gpuleak.files import read_text
from gpuleak.trace.reader import read_trace
from gpuleak.units import nearest_size, parse_bytes, parse_count, parse_rate

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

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
    settings = dict(_read_file(file)) if file else {}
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
    example = (
        "100" if name.endswith("-count") else nearest_size(str(value)) + "/s" * (name == "max-rate")
    )
    raise GpuleakError(f"{origin}: `{value}` is not a valid {name}. Did you mean `{example}`?")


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
        if shared.is_file() and re.search(
            r"^\s*\[?\s*(tool\.)?gpuleak\s*[\].=]", read_text(shared), re.M
        ):
            return shared
    return None


def _read_file(path: Path) -> Iterator[tuple[str, _Setting]]:
    text = read_text(path)
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        raise GpuleakError(
            f"{path}:{line[1] if line else text.count(chr(10)) + 1}: not valid TOML ({error}). "
            'A setting looks like max-bytes = "64MiB", with the quotes.'
        ) from None
    tools = document.get("tool")
    table = tools.get("gpuleak") if isinstance(tools, dict) else None
    if table is None:
        table = {} if path.name == "pyproject.toml" else document
    if not isinstance(table, dict):
        raise GpuleakError(f"{path}: tool.gpuleak is not a table. Write [tool.gpuleak].")
    for key, value in table.items():
        name, origin = key.lower().replace("_", "-"), f"{path}:{_line_of(key, text)}"
        if name not in _NAMES:
            nearest = difflib.get_close_matches(name, _NAMES, 1, 0)[0]
            raise GpuleakError(f"{origin}: there is no setting `{key}`. Did you mean `{nearest}`?")
        yield name, _Setting(value, origin, path.parent)


def _line_of(key: str, text: str) -> int:
    start = max(text.find("[tool.gpuleak"), 0)
    match = re.compile(rf"""^[^#\n]*?(?<![\w-]){re.escape(key)}["']?\s*[=\].]""", re.M).search(
        text, start
    )
    return text.count("\n", 0, match.start() if match else start) + 1
