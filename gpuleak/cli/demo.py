"""`gpuleak demo`: traces a small leak of gpuleak's own."""

import importlib.util
import sys
from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError
from gpuleak.system.vendors import NVIDIA, VENDORS, Simulation, simulated_vendor

_ROUNDS = 40
# The consumer calls the driver through cuda-bindings, whose releases name that module differently.
_BINDINGS = ("driver.*.so", "cydriver.*.so")
# For the others it calls through libffi, which a Python may have built in.
_CTYPES = ("libffi*", "_ctypes*", "python*", "libpython*")


@click.command()
@common.trace_output_option
@click.option("--reclaim", is_flag=True, help="Give the stranded memory back while it runs.")
@common.metrics_option
@common.simulate_option
@common.verbose_option
def demo(
    output: Path, reclaim: bool, metrics: Path | None, simulate: Simulation, verbose: bool
) -> int:
    """Trace a small leak between two processes.

    Without a GPU, the same program runs on a stand-in driver and the report says so.
    """
    from gpuleak.system.units import format_exit
    from gpuleak.workflows.driver import find_driver
    from gpuleak.workflows.programs import demo_command
    from gpuleak.workflows.run import run_job

    vendor = simulated_vendor(simulate)
    if not simulate and (driver := find_driver()).problem:
        common.say(f"{driver.problem}, so the demo is simulated")
        simulate = True
    elif not simulate:
        vendor = VENDORS[driver.vendor]
    if vendor is NVIDIA and importlib.util.find_spec("cuda") is None:
        raise GpuleakError("The demo needs cuda-python. Run `pip install cuda-bindings`.")
    if reclaim and not vendor.can_reclaim:
        raise GpuleakError(f"Reclaiming does not cover {vendor.runtime}. Leave --reclaim out.")
    common.say("a producer frees every buffer it makes; a consumer keeps them mapped")
    outcome = run_job(
        demo_command(vendor, _ROUNDS),
        output,
        simulate=simulate,
        say=common.say,
        metrics=metrics,
        reclaim_from=(_BINDINGS if vendor is NVIDIA else _CTYPES) if reclaim else None,
    )
    if outcome.exit_status:
        raise GpuleakError(
            f"The demo's program {format_exit(outcome.exit_status)}. "
            "Run `gpuleak doctor`, or `gpuleak demo --simulate`.",
            3,
        )
    if outcome.trace is None:
        return 2
    common.show_diagnosis(outcome.trace, sys.stdout, verbose)
    return 0
