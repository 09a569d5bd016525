import os
import shlex
import subprocess
from pathlib import Path

import pytest
from support.commands import gpuleak
from support.ring import (
    TRANSPORTS,
    build_ring,
    mpi_environment,
    prefix_of,
    ring_command,
    rounds_that_decide,
)


def results(done):
    """Each row's setting and result."""
    table = done.stdout.split("\n\n")[1].splitlines()[1:]
    return {row.split("  ")[0]: row.split("  ")[-1] for row in table}


def test_each_outcome_of_a_setting_is_named_and_no_file_is_written(programs):
    script = f"""
        [ -z "$CRASH" ] || exit 4
        [ -z "$HANG" ] || sleep 600
        [ -z "$SKIP" ] || exit 0
        export UCX_TLS=self
        {programs.build("cases/stale_import")} ${{CURE:+healthy}}"""
    Path("job.sh").write_text(script)
    expected = {
        "CRASH=1": "crashes the job",
        "HANG=1": "ran out of time",
        "SKIP=1": "not fully seen",
        "IDLE=1": "does nothing",
        "UCX_TLS=tcp": "overridden by the command",
        "FIXED=2": "overridden by the command",
        "CURE='a b'": "stops it",
    }
    options = [word for each in expected for word in ("--try", shlex.split(each)[0])]
    done = gpuleak(
        "fix", "--simulate", "--timeout", "3s", *options, "--", "env", "FIXED=1", "sh", "job.sh"
    )
    assert done.stderr.startswith("gpuleak: at most 12 runs")
    assert results(done) == {"as it is": "leaks", **expected}
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        0,
        "  CURE='a b' env FIXED=1 sh job.sh",
    )
    assert (sorted(os.listdir()), os.listdir("journals")) == (["job.sh", "journals"], [])


@pytest.mark.parametrize(
    ("arguments", "status", "phrase"),
    [([], 1, "No setting was tried"), (["healthy"], 0, "no leak was seen")],
)
def test_without_a_remedy_or_a_leak_it_runs_once(programs, arguments, status, phrase):
    done = gpuleak("fix", "--simulate", "--", programs.build("cases/stale_import"), *arguments)
    assert (done.returncode, len(results(done))) == (status, 1)
    assert phrase in done.stdout


@pytest.mark.parametrize(
    "options", [["--try", "no setting"], ["--timeout", "soon"], ["--timeout", "0"]]
)
def test_bad_option_is_refused_before_any_run(options):
    assert gpuleak("fix", *options, "--", "touch", "started").returncode == 2
    assert not Path("started").exists()


@pytest.mark.any_driver
@pytest.mark.skipif("GPULEAK_TEST_OPENMPI4" not in os.environ, reason="no Open MPI named")
@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.slow
def test_remedies_stop_the_rings_leak_and_the_offered_line_runs(on_gpu, transport):
    if transport == "ucx" and not on_gpu:
        pytest.skip("UCX's cache levels off on the stand-in's addresses")
    build_ring(".", simulated=not on_gpu)
    environment = mpi_environment(prefix_of(transport))
    driver = [] if on_gpu else ["--simulate"]
    rounds = rounds_that_decide(transport, not on_gpu)
    done = gpuleak("fix", *driver, "--", *ring_command(transport, "", rounds), env=environment)
    print(done.stdout)
    assert list(results(done).values()) == ["leaks", "stops it", "stops it"]
    again = ["check", *driver, "--", *shlex.split(done.stdout.splitlines()[-1])]
    checked = gpuleak(*again, env=environment, stdin=subprocess.DEVNULL)
    assert checked.returncode == 0, checked.stderr


def test_setting_that_only_loses_it_all_at_the_start_does_not_stop_it(programs):
    rounds = "hold {0} 0 8\nwork 20 5 0\n"
    Path("leak").write_text("".join(map(rounds.format, range(40))))
    Path("early").write_text("".join(f"hold {n} 0 8\n" for n in range(40)) + "work 2000 200 0\n")
    Path("lump").write_text("hold 0 0 320\nwork 2000 200 0\n")
    Path("cured").write_text("hold 0 0 8\nwork 2000 200 0\n")
    script = f"exec {programs.build('corpus_player')} own ${{SCRIPT:-leak}}"
    options = [word for each in ("early", "lump", "cured") for word in ("--try", f"SCRIPT={each}")]
    done = gpuleak("fix", "--simulate", *options, "--", "sh", "-c", script)
    assert list(results(done).values()) == ["leaks", "loses as much", "loses as much", "stops it"]
