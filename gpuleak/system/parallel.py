"""Spreads a computation over forked processes."""

import contextlib
import functools
import itertools
import multiprocessing
import os
import pickle
import signal
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import TypeVar

from gpuleak.system.log import ignoring
from gpuleak.system.signals import blocking

_MOST_PROCESSES = 8
"""The machine is often a login node, which others share."""
_MOST_SHARES = 128
"""A share's number must be one byte, which only one reader of a pipe gets."""
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def map_in_processes(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Like `map`, for a function without side effects.

    This process works too, and does again what another failed at. So each error is raised here, and
    it does not matter if no other can start, as it would to a ProcessPoolExecutor.
    """
    count = min(len(items), _MOST_SHARES)

    def compute(share: int) -> list[_Result]:
        start, end = (len(items) * each // count for each in (share, share + 1))
        return list(map(function, items[start:end]))

    with contextlib.ExitStack() as cleanup:
        shares = _shared_range(count, cleanup)
        processes = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES, count)
        pipes = [_start(compute, shares, cleanup) for _ in range(processes - 1)]
        results = {share: compute(share) for share in shares}
        for pipe in filter(None, pipes):
            with ignoring(EOFError, OSError):
                results |= {share: pickle.loads(content) for share, content in pipe.recv()}
    return list(itertools.chain(*(results.get(each) or compute(each) for each in range(count))))


def _shared_range(count: int, cleanup: contextlib.ExitStack) -> Iterator[int]:
    """Each number goes to whichever process asks next, since cores differ in speed."""
    reader, writer = os.pipe()
    cleanup.callback(os.close, reader)
    with open(writer, "wb") as file:
        file.write(bytes(range(count)))
    return map(ord, iter(functools.partial(os.read, reader, 1), b""))


def _start(
    compute: Callable[[int], object], shares: Iterator[int], cleanup: contextlib.ExitStack
) -> Connection | None:
    def work() -> None:
        # Then it ends when it finds the parent gone.
        receiver.close()
        with sender, ignoring(Exception):
            sender.send([(share, pickle.dumps(compute(share))) for share in shares])

    with ignoring(OSError):
        receiver, sender = map(cleanup.enter_context, multiprocessing.Pipe(duplex=False))
        process = multiprocessing.get_context("fork").Process(target=work)
        # It leaves Ctrl-C to this one, and prints nothing.
        with blocking({signal.SIGINT}):
            process.start()
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
        sender.close()
        return receiver
    return None
