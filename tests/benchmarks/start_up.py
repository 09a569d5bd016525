"""What `run` adds before and after the ring, and how long --help takes."""

import sys
import time
from pathlib import Path

from benchmarks import measuring
from support.commands import GPULEAK
from support.ring import build_ring, mpi_environment, prefix_of, ring_command


def main(rounds):
    build_ring(Path())
    environment = mpi_environment(prefix_of("openmpi5"))
    stamped = ["sh", "-c", 'date +%s.%N; "$@" >&2; date +%s.%N', "sh", *ring_command("openmpi5")]

    def around_the_job():
        began = time.time()
        started, ended = map(
            float, measuring.run([*measuring.TRACED, *stamped], environment).stdout.split()
        )
        return started - began, time.time() - ended

    variants = {
        "run": around_the_job,
        "help": lambda: measuring.seconds_of([*GPULEAK, "--help"]),
        "python": lambda: measuring.seconds_of([sys.executable, "-c", "pass"]),
    }
    around_the_job()  # Python compiles its files the first time.
    figures = measuring.alternate(variants, rounds)
    before, after = zip(*figures["run"], strict=True)
    measuring.heading("Step", "Seconds")
    measuring.row("Before the job starts", measuring.spread(before, 2))
    measuring.row("After it ends", measuring.spread(after, 2))
    measuring.row("`gpuleak --help`", measuring.spread(figures["help"], 2))
    measuring.row("Python doing nothing, for comparison", measuring.spread(figures["python"], 2))
