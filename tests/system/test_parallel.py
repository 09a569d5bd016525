"""A computation that is spread over processes gives what one process would."""

import signal
import subprocess
import sys

import pytest

_SCRIPT = """
import os, signal, time
from gpuleak.system.parallel import map_in_processes
os.sched_getaffinity, parent = lambda _: range(3), os.getpid()

def square(number):
    time.sleep(0.002)
    {fault}
    return number * number, os.getpid()

def refuse():
    raise BlockingIOError

{before}
try:
    squares, pids = zip(*map_in_processes(square, range(300)))
    print(squares == tuple(each * each for each in range(300)), len(set(pids)))
except (ValueError, KeyboardInterrupt) as error:
    print(repr(error))
"""


def outcome(fault="", before=""):
    """The pipes close only once every process has ended."""
    command = [sys.executable, "-c", _SCRIPT.format(fault=fault, before=before)]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=60, start_new_session=True
    )
    assert done.stderr == ""
    return done.returncode, done.stdout.strip()


def test_results_keep_their_order_whichever_process_has_them():
    # No process goes on before all three have begun.
    fault = """open(str(os.getpid()), "w").close()
    while len([each for each in os.listdir() if each.isdecimal()]) < 3: time.sleep(0.01)"""
    assert outcome(fault) == (0, "True 3")


@pytest.mark.parametrize(
    ("fault", "before"),
    [
        ("os.getpid() == parent or os.kill(os.getpid(), signal.SIGKILL)", ""),
        ("os.getpid() == parent or bytes(2**60)", ""),
        ("", "os.fork = refuse"),
    ],
)
def test_work_of_a_process_that_dies_or_cannot_start_is_done_all_the_same(fault, before):
    assert outcome(fault, before) == (0, "True 1")


def test_error_is_raised_once_in_the_caller():
    assert outcome("if number == 200: raise ValueError(number)") == (0, "ValueError(200)")


def test_ctrl_c_ends_them_all_without_a_word():
    fault = "if number == 200 and not os.path.exists('sent'): os.mkdir('sent'); os.killpg(0, 2)"
    before = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    assert outcome(fault, before) == (0, "KeyboardInterrupt()")


def test_none_outlives_a_killed_caller_for_long():
    # The others' results are more than a pipe takes.
    fault = """if os.getpid() == parent: os.kill(parent, signal.SIGKILL)
    while os.getppid() == parent: time.sleep(0.01)
    number += 2**10_000"""
    assert outcome(fault) == (-signal.SIGKILL, "")
