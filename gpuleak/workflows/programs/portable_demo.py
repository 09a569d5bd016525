"""What leak_demo.py does, on an AMD or Intel GPU."""

import sys
import time

from gpuleak.workflows.programs.consumer import Consumer
from gpuleak.workflows.programs.runtimes import RUNTIMES, CallFailed

BUFFER_BYTES = 16 << 20


def produce(vendor: str, rounds: int) -> None:
    runtime, consumer = RUNTIMES[vendor](), Consumer(vendor)
    for _ in range(rounds):
        time.sleep(0.025)
        buffer = runtime.allocate(BUFFER_BYTES)
        consumer.share(runtime, buffer, BUFFER_BYTES)
        runtime.free(buffer)
    # Long enough for a sample, and for reclaiming's thread to come to the last buffer.
    time.sleep(0.25)
    consumer.close_all()
    sys.exit(consumer.finish())


if __name__ == "__main__":
    try:
        produce(sys.argv[2], int(sys.argv[1]))
    except CallFailed as error:
        sys.exit(f"The demo's call failed: {error}")
