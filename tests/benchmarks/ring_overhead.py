"""How much slower the ring's loop is traced than bare. Needs a GPU: tests/gpu/run starts it."""

import argparse
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.ring import TRANSPORTS, build_ring, mpi_environment, prefix_of, ring_command

TRACED = [sys.executable, "-m", "gpuleak", "run", "-o", "/dev/null", "--"]


def loop_seconds(command, transport, folder):
    environment = mpi_environment(prefix_of(transport))
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, errors="replace", check=True
    )
    return float(re.search(r"loop_s (\S+)", done.stdout)[1])


def describe(seconds):
    return f"{statistics.median(seconds):.3f} s ({min(seconds):.3f}-{max(seconds):.3f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--ring", default="", help="mpi_ring's arguments")
    parser.add_argument("transports", nargs="*", default=list(TRANSPORTS))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        build_ring(folder)
        for transport in options.transports:
            command = ring_command(transport, arguments=options.ring)
            bare, traced = [], []
            for _ in range(options.pairs):
                bare.append(loop_seconds(command, transport, folder))
                traced.append(loop_seconds(TRACED + command, transport, folder))
            slower = statistics.median(traced) / statistics.median(bare) - 1
            print(f"{transport:9} bare {describe(bare)}  traced {describe(traced)}  {slower:+.1%}")


if __name__ == "__main__":
    main()
