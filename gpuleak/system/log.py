"""The log that GPULEAK_LOG asks for. All of gpuleak's processes and the hook add to one file."""

import contextlib
import logging
import os
import socket
import time
from pathlib import Path
from types import TracebackType

from gpuleak.errors import GpuleakError
from gpuleak.system.units import escape_controls

VARIABLE = "GPULEAK_LOG"
_ON, _OFF = ("1", "true", "yes", "on", "debug", "info"), ("", "0", "false", "no", "off")
_MOST_REMEMBERED = 1000

logger = logging.getLogger("gpuleak")
logger.addHandler(logging.NullHandler())


class _Formatter(logging.Formatter):
    """Escapes control characters, and keeps only a traceback's line breaks."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(escape_controls, super().format(record).split("\n")))

    def formatMessage(self, record: logging.LogRecord) -> str:
        return escape_controls(super().formatMessage(record))


class _WithoutRepeats(logging.Filter):
    """Drops lines that were logged before.

    Most of gpuleak polls, and would say the same a hundred times a second.
    """

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[tuple[str, int, str]] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        key = (record.pathname, record.lineno, record.getMessage())
        if len(self._seen) > _MOST_REMEMBERED:
            self._seen.clear()
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def log_path() -> Path | None:
    return Path(os.environ[VARIABLE]) if os.environ.get(VARIABLE) else None


def start_logging() -> None:
    """Opens the log if GPULEAK_LOG asks for one.

    Afterwards the variable holds the whole path, for every child and the hook.
    """
    value = os.environ.pop(VARIABLE, "")
    if value.strip().lower() in _OFF:
        return
    name = "gpuleak.log" if value.strip().lower() in _ON else os.path.expanduser(value)
    path = os.path.abspath(name)
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK, 0o600))
        handler = logging.FileHandler(path, errors="backslashreplace")
    except OSError as error:
        raise GpuleakError(
            f"Cannot write the log {path}: {error.strerror}. Name another file in {VARIABLE}."
        ) from None
    # As the lines of hook/core/log.c begin.
    head = f"%(asctime)s.%(msecs)03d {socket.gethostname().replace('%', '%%')} %(process)d"
    formatter = _Formatter(f"{head} %(module)s: %(message)s", "%H:%M:%S")
    formatter.converter = time.gmtime
    handler.setFormatter(formatter)
    handler.addFilter(_WithoutRepeats())
    logging.raiseExceptions = False
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    os.environ[VARIABLE] = path


def join_log(path: Path | None = None) -> None:
    """Starts logging in a process that gpuleak started, which has no one to tell if that fails."""
    if path:
        os.environ[VARIABLE] = str(path)
    with contextlib.suppress(GpuleakError):
        start_logging()


class ignoring(contextlib.suppress):
    """contextlib.suppress that logs, for errors that may explain why something was not seen."""

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> bool:
        is_ignored = bool(super().__exit__(kind, error, traceback))
        if is_ignored and traceback:
            doing = traceback.tb_frame.f_code.co_name
            logger.debug(
                "%s goes on after %s: %s", doing, type(error).__name__, error, stacklevel=2
            )
        return is_ignored


def describe_failure(error: BaseException) -> str:
    """Puts an error in one sentence for the user, and its traceback in the log."""
    logger.error("failed", exc_info=error, stacklevel=2)
    if isinstance(error, GpuleakError):
        return str(error)
    if isinstance(error, KeyboardInterrupt):
        return "it was interrupted."
    if isinstance(error, MemoryError):
        return "gpuleak ran out of memory. Raise its limit, such as `ulimit -v`."
    if isinstance(error, OSError):
        return f"{error}. Check the path, its permissions and the free space."
    # numpy wraps its cause in a page of advice.
    cause = str(error.__cause__ or error).strip().rpartition("\n")[2][:200]
    return (
        f"internal error ({type(error).__name__}: {cause}). Unless memory is short, please "
        f"report it with the log that {VARIABLE}=1 writes."
    )
