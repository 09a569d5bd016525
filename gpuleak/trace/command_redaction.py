"""Redacts a command line down to its programs, its option names and its harmless values.

Nothing tells a password from another word, so whatever is not recognised goes.
"""

import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence

from gpuleak.launch.launchers import is_mpi_launcher

HIDDEN = "..."

_SHELL = re.compile(r"(ba|da|z|k|t?c)?sh")
_RUNS_ANOTHER = re.compile(
    rf"{_SHELL.pattern}|python[\d.]*t?|env|exec|export|time|timeout|nice|nohup|numactl|taskset"
    r"|srun|jsrun|aprun|mpirun_rsh|torchrun|torch\.distributed\.(run|launch)|deepspeed"
    r"|apptainer|singularity"
)
_FILE_NAME = re.compile(r"[\w.+-]{1,64}")
_PROGRAM_PATH = re.compile(r"\.{0,2}/.*|[^:=]*\.(py|sh)")
_LONG_OPTION = re.compile(r"--(?=.{,48}$)([a-z]+\d{,3}([A-Z_.-][a-z]*\d{,3})*)?")
# After one dash, any other word is a letter with its value attached.
_SHORT_OPTION = re.compile(
    r"-([A-Za-z]|[nNcGO]\d{1,5}|np|ppn|g?env|g?mca|hosts?|hostfile|bind-to|map-by|[eilux]{1,3}c)"
)
_TAKES_NAME_AND_VALUE = re.compile(r"--?(g?env|(g|prte|pmix)?mca)")
_TAKES_ASSIGNMENT = ("-x", "-e", "--env", "--export")
_NAME = re.compile(r"[A-Z_][A-Z\d_]{,63}|OMPI_MCA_\w{1,63}|[a-z_]{1,32}(\.[a-z_]{1,32}){,4}")

_NAMES_A_SECRET = re.compile(
    r"pass|pw|secret|token(?!s)|key|auth|cred|account|user|host|addr|nodelist"
    r"|(?<![a-z])(pin|otp|code|id)(?![a-z])|^-[pPAHw]$",
    re.I,
)
_NUMBER_OR_SWITCH = re.compile(
    r"-?\d{1,5}(\.\d{1,5})?(e-?\d\d?)?([kmgt]i?b?|m?s|min|h)?|\d{1,2}([,:-]\d{1,2}){1,15}"
    r"|true|false|yes|no|y|n|on|off|auto|none|all|enabled|disabled|:",
    re.I,
)
_CHOOSES_A_COMPONENT = re.compile(
    r"OMPI_MCA_(btl|pml|mtl|osc|coll|accelerator)|UCX_TLS|FI_PROVIDER|PYTORCH_(CUDA_)?ALLOC_CONF"
    r"|PYTORCH_HIP_ALLOC_CONF|I_MPI_FABRICS"
    r"|--?(mpi|gres|distribution|(cpu-|gpu-)bind|(bind-to|map-by|rank-by))"
)
_SETTING_VALUE = re.compile(r"(?!.*(GPU|MIG)-)[\w,;:^.*+ \[\]-]{,200}")


def setting_value(value: str) -> str:
    """Redacts a library setting's value: words and numbers stay, and paths, URLs and UUIDs go."""
    return value if _SETTING_VALUE.fullmatch(value) else HIDDEN


class CommandRedactor:
    """Redacts commands word by word. `rename` replaces host and user names in what stays."""

    def __init__(
        self, programs: Collection[str], settings: Collection[str], rename: Callable[[str], str]
    ) -> None:
        """`programs` and `settings` are names that the trace shows anyway."""
        self._programs, self._settings, self._rename = programs, settings, rename

    def redact(self, words: Sequence[str], is_script: bool = False) -> Iterator[str]:
        """Yields each word as it may be shown. In a script, the first word may be anything."""
        option = variable = runner = ""
        expects_program = True
        for at, word in enumerate(words):
            before, option = option, ""
            if variable:
                yield self._value(variable, word)
                variable = ""
            elif _TAKES_NAME_AND_VALUE.fullmatch(before) and re.fullmatch(r"\w{1,64}", word):
                yield word
                variable = "OMPI_MCA_" * before.endswith("mca") + word
            elif _SHELL.fullmatch(runner) and re.fullmatch(r"-\w*c", before):
                yield self._script(word)
                expects_program = False
            elif word.startswith("-") and not _NUMBER_OR_SWITCH.fullmatch(word):
                yield self._option(word, before)
                option = "" if re.fullmatch(r"--|.*=.*|-[A-Za-z]\d+", word, re.S) else word
            elif assignment := self._assignment(word, before):
                yield assignment
            else:
                is_module = before == "-m" and runner.startswith("python")
                is_certain = is_module or not (at or is_script)
                is_likely = expects_program and not before and _PROGRAM_PATH.fullmatch(word)
                if name := self._program(word, before, bool(is_certain or is_likely)):
                    is_launcher = is_mpi_launcher(name)
                    expects_program = is_launcher or bool(_RUNS_ANOTHER.fullmatch(name))
                    runner = name if expects_program else ""
                    yield name if expects_program else self._rename(name)
                else:
                    yield (shown := self._value(before, word))
                    # That may have been the program, and then the rest are its arguments.
                    if shown == HIDDEN and not _NAMES_A_SECRET.search(before):
                        expects_program, runner = False, ""

    def _program(self, word: str, before: str, is_expected: bool) -> str | None:
        # A process may have put its whole command line, or any title, in its first word.
        name = (re.split(r" -| \w+[=:]", word)[0]).rpartition("/")[2]
        is_known = name in self._programs or _RUNS_ANOTHER.fullmatch(name)
        is_program = is_expected or (is_known and not _NAMES_A_SECRET.search(before))
        # Remedies take their form from the launcher.
        return (
            name if (is_program or is_mpi_launcher(word)) and _FILE_NAME.fullmatch(name) else None
        )

    def _option(self, word: str, before: str) -> str:
        name, equals, value = word.partition("=")
        if _NAMES_A_SECRET.search(before) and not re.fullmatch(r"--[a-z_-]*|-[A-Za-z]", name):
            return HIDDEN
        if _LONG_OPTION.fullmatch(name) or _SHORT_OPTION.fullmatch(name):
            shown = self._rename(name) if name.startswith("--") else name
            if not equals:
                return shown
            assignment = self._assignment(value, name) if name in _TAKES_ASSIGNMENT else None
            return f"{shown}={assignment or self._value(name, value)}"
        return word[:2] + HIDDEN

    def _assignment(self, word: str, before: str) -> str | None:
        """Redacts NAME=VALUE, or gives None for another word.

        A secret may have an equals sign too, and then its start is no name.
        """
        name, equals, value = word.partition("=")
        if not _NAME.fullmatch(name) or (before and before not in _TAKES_ASSIGNMENT):
            return None
        return f"{name}={self._value(name, value)}" if equals and value.strip("=") else None

    def _value(self, name: str, value: str) -> str:
        if name in self._settings or _CHOOSES_A_COMPONENT.fullmatch(name):
            return self._rename(setting_value(value))
        is_harmless = _NUMBER_OR_SWITCH.fullmatch(value) and not _NAMES_A_SECRET.search(name)
        return self._rename(value) if is_harmless else HIDDEN

    def _script(self, script: str) -> str:
        lexer = shlex.shlex(script.replace("\n", "\n;"), posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        shown: list[str] = []
        command: list[str] = []
        try:
            for token in lexer:
                if token in (";", "&", "&&", "|", "||"):
                    shown += [*map(shlex.quote, self.redact(command, is_script=True)), token]
                    command = []
                else:
                    command.append(token)
        except ValueError:
            return HIDDEN
        return " ".join([*shown, *map(shlex.quote, self.redact(command, is_script=True))])
