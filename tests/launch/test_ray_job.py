"""What a Ray job's driver is given, and what its workers' shell does with that. Needs no Ray."""

import json
import subprocess
from pathlib import Path

import pytest
from support.commands import gpuleak, report_of

from gpuleak import GpuleakError
from gpuleak.launch.job_ticket import JobTicket
from gpuleak.launch.ray_job import driver_variables, require_driver

CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def config_from(submitted):
    ticket = JobTicket("job", Path("absent.parts").absolute())
    return json.loads(driver_variables(ticket, {CONFIG: json.dumps(submitted)})[CONFIG])


def test_submitted_settings_are_kept():
    environment = {"working_dir": "gcs://a.zip", "env_vars": {"MINE": "1"}}
    config = config_from({"runtime_env": environment, "metadata": {"job_name": "sync"}})
    assert config["metadata"] == {"job_name": "sync", "gpuleak": "job"}
    assert config["runtime_env"]["working_dir"] == "gcs://a.zip"
    assert config["runtime_env"]["env_vars"]["MINE"] == "1"


def test_worker_that_cannot_join_runs_with_its_own_start_up_file_and_status():
    Path("mine.sh").write_text("greeting=hello")
    config = config_from({"runtime_env": {"env_vars": {"BASH_ENV": "./mine.sh"}}})
    script = 'echo $greeting $BASH_ENV "[$LD_PRELOAD$GPULEAK_RAY_JOIN]"; exit 7'
    options = {"capture_output": True, "text": True, "stdin": subprocess.DEVNULL}
    done = subprocess.run(
        ["/bin/bash", "-c", script], env=config["runtime_env"]["env_vars"], **options
    )
    assert (done.returncode, done.stdout) == (7, "hello ./mine.sh []\n")
    assert "is not traced: its job has ended, or this node does not share" in done.stderr


def test_job_whose_workers_never_came_does_not_pass(programs):
    options = ["--simulate", "--ray", "-o", "trace.json"]
    assert gpuleak("check", *options, "--", programs.build("hazards/balanced")).returncode == 3
    (gap,) = report_of("trace.json")["gaps"]
    assert (gap.startswith("No Ray worker"), list(Path().glob("*.parts"))) == (True, [])


def test_gpuleak_outside_the_submission_and_damaged_settings_are_refused():
    with pytest.raises(GpuleakError, match="Put gpuleak inside it"):
        require_driver(["/env/bin/ray", "job", "submit", "--", "python", "train.py"])
    with pytest.raises(GpuleakError, match="is not a Ray job's settings"):
        config_from([])
