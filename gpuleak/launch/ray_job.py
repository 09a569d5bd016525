"""Gets the hook into a Ray job's workers, which Ray starts and gpuleak does not.

It adds to the job's runtime environment in the way that `ray job submit` does, so no code of
gpuleak's runs in the driver. LD_PRELOAD cannot go there: Ray refuses a variable that `ray.init`
sets too, and an actor's own replaces the job's. BASH_ENV comes after all of those.
"""

import itertools
import json
import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuleak.errors import GpuleakError
from gpuleak.launch.job_ticket import JobTicket
from gpuleak.system.installation import python_running

_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""What `ray job submit` gives its entry point, and `ray.init` reads."""


def is_submitted() -> bool:
    """Whether `ray job submit` started this process."""
    return _JOB_CONFIG in os.environ


def require_driver(command: Sequence[str]) -> None:
    """Raises GpuleakError for a command that only hands the job to a cluster."""
    words = list(map(os.path.basename, command))
    if ("ray", "job") in itertools.pairwise(words) and "submit" in words:
        raise GpuleakError(
            "`ray job submit` starts the driver elsewhere. Put gpuleak inside it: "
            "ray job submit -- gpuleak run -o /shared/trace.json -- python train.py"
        )


def driver_variables(ticket: JobTicket, variables: Mapping[str, str]) -> dict[str, str]:
    """The variables with which a driver's workers join the job."""
    script = str(Path(__file__).with_name("ray_worker.bash"))
    python, *arguments = python_running("gpuleak.workflows.ray.join")
    join = shlex.join([python, "-I", *arguments, ticket.encode()])
    if {"$", "`", "\\"} & set(script) or "$" in join:
        raise GpuleakError(
            "Ray cannot pass on a path with $, ` or \\ in it. Install gpuleak elsewhere, and "
            "keep such folders out of PYTHONPATH."
        )
    try:
        config = json.loads(variables.get(_JOB_CONFIG, "{}"))
        environment = config["runtime_env"] = config.get("runtime_env") or {}
        own = dict(environment.get("env_vars") or {})
        config["metadata"] = {**(config.get("metadata") or {}), "gpuleak": ticket.job}
    except (ValueError, TypeError, AttributeError):
        raise GpuleakError(f"{_JOB_CONFIG} is not a Ray job's settings. Unset it.") from None
    # Ray expands these in order, sorted or not, so the first still sees the node's own BASH_ENV.
    environment["env_vars"] = {
        "BASH_BEFORE_GPULEAK": own.pop("BASH_ENV", "${BASH_ENV}"),
        "BASH_ENV": script,
        "GPULEAK_RAY_JOIN": join,
        # On a node that was started over ssh, a first-level bash reads .bashrc in its place.
        "SHLVL": "1",
        **own,
    }
    # A driver that was given no settings must not begin to fail for a conflict with them.
    override = {} if _JOB_CONFIG in variables else {"RAY_OVERRIDE_JOB_RUNTIME_ENV": "1"}
    return {_JOB_CONFIG: json.dumps(config), **override}
