"""`gpuleak demo`: traces a small leak of gpuleak's own."""

import importlib.util
import sys
from pathlib import Path

import click

from gpuleak.cli import common
from gpuleak.errors import GpuleakError

_ROUNDS = 40
# The consumer calls the driver through cuda-bindings, whose releases name that module differently.
_BINDINGS = ("driver.*.so", "cydriver.*.so")


@click.command()
@common.trace_output_option
@click.option("--reclaim", is_flag=True, help="Give the stranded memory back while it runs.")
@common.simulate_option
@common.verbose_option
def demo(output: Path, reclaim: bool, simulate: bool, verbose: bool) -> int:
    """Trace a small leak between two processes.

    Without a GPU, the same program runs on a stand-in driver and the report says so.
    """
    from gpuleak.system.units import format_exit
    from gpuleak.workflows.driver import find_driver
    from gpuleak.workflows.programs import command_for
    from gpuleak.workflows.run import run_job

    if importlib.util.find_spec("cuda") is None:
        raise GpuleakError("The demo needs cuda-python. Run `pip install cuda-bindings`.")
    if not simulate and (problem := find_driver().problem):
        common.say(f"{problem}, so the demo is simulated")
        simulate = True
    common.say("a producer frees every buffer it makes; a consumer keeps them mapped")
    outcome = run_job(
        command_for("leak_demo", str(_ROUNDS)),
        output,
        simulate=simulate,
        say=common.say,
        reclaim_from=_BINDINGS if reclaim else None,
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
