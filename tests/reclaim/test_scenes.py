"""Reclaiming between two small processes, at the moments when it could do harm."""

import os
import subprocess
from pathlib import Path

import pytest
from support.cases import check_status
from support.commands import GPULEAK, MIB, gpuleak, wait_for
from support.programs import line_of

pytestmark = pytest.mark.any_driver

LEAKED_MIB = 40 * 16


@pytest.fixture
def scenes(programs):
    return programs.build("reclaim/scenes", programs.transport())


@pytest.fixture
def scene(scenes, trace):
    return lambda name, **options: trace(scenes, name, flags=["--reclaim"], **options)


def stranded(traced):
    (finding,) = (each for each in traced.report["findings"] if "ipc-mapping" in each["kind"])
    return finding


def test_leak_is_cured_and_still_named(scene, scenes, trace):
    bare = trace(scenes, "idle")
    assert int(bare.done.stdout) == LEAKED_MIB
    assert (stranded(bare)["reclaim_option"], bare.report["reclaimed_bytes"]) == ("--reclaim", 0)
    assert "gpuleak run --reclaim" in bare.done.stderr
    cured = scene("idle")
    finding = stranded(cured)
    assert int(cured.done.stdout) == 0
    assert (finding["id"], finding["verdict"]) == (stranded(bare)["id"], "leak")
    assert finding["owner"]["site"]["line"] == line_of("reclaim/scenes", "free")
    assert finding["bytes"] == finding["reclaimed_bytes"] == LEAKED_MIB * MIB
    assert cured.report["reclaimed_bytes"] == LEAKED_MIB * MIB
    assert finding["kept_bytes"] <= 32 * MIB
    assert (finding["seconds_until_full"], finding["reclaim_option"]) == (None, None)
    assert abs(cured.report["growth"]["unexplained_bytes"]) <= 4 * MIB
    assert cured.report["balances"][-1]["opens"] == bare.report["balances"][-1]["opens"]
    assert "The job depends on that" in cured.done.stderr
    assert check_status(cured) == 1
    Path("accepted").write_text(f"leak:{finding['id']}")
    accepting = ["check", "--suppressions", "accepted", "--max-growth", "128MiB"]
    assert gpuleak(*accepting, cured.path).returncode == 0
    assert gpuleak(*accepting, trace(scenes, "idle").path).returncode == 1


@pytest.mark.parametrize("name", ["spinning", "capturing", "launching"])
def test_busy_holder_neither_hangs_nor_fails(scene, name):
    traced = scene(name)
    assert int(traced.done.stdout) <= 4
    assert traced.report["reclaimed_bytes"] == LEAKED_MIB * MIB


def test_allocation_succeeds_with_what_an_idle_holder_gives_back(scene):
    traced = scene("full")
    assert traced.report["failed_allocations"] == ()
    assert (stranded(traced)["verdict"], stranded(traced)["seconds_until_full"]) == ("leak", None)
    assert any("succeeded after reclaiming" in note for note in traced.report["notes"])


@pytest.mark.parametrize("name", ["own-mapping", "handed-out"])
def test_what_the_program_may_read_is_left_alone(programs, trace, name):
    ucx = programs.transport("libucp.so.0")
    program = programs.build("reclaim/scenes", programs.transport(), ucx)
    traced = trace(program, name, flags=["--reclaim"])
    assert (int(traced.done.stdout), traced.report["reclaimed_bytes"]) == (LEAKED_MIB, 0)
    assert "gpuleak reclaimed nothing" in traced.done.stderr


def test_dead_clients_memory_is_reclaimed_only_on_request(programs, trace):
    server = programs.build("reclaim/server")
    left = trace(server, "reads", flags=["--reclaim"])
    assert int(left.done.stdout) == pytest.approx(768, abs=8)
    assert stranded(left)["reclaim_option"] == "--reclaim-from server"
    cured = trace(server, flags=["--reclaim-from", "serv*"])
    finding = stranded(cured)
    assert int(cured.done.stdout) <= 8
    assert (finding["kind"], finding["verdict"]) == ("dead-owner-ipc-mapping", "leak")
    assert finding["reclaimed_bytes"] == 768 * MIB


@pytest.mark.standin_only
class TestOnTheStandIn:
    def test_old_driver_is_reclaimed_from_at_the_programs_own_waits(self, scenes, trace):
        script = 'touch "$GPULEAK_SIMULATED_MACHINE/old-driver" && exec "$@"'
        for name, left_mib in (("waits", 0), ("spinning", LEAKED_MIB)):
            traced = trace("sh", "-c", script, "sh", scenes, name, flags=["--reclaim"])
            assert int(traced.done.stdout) == left_mib

    def test_capture_through_a_pointer_from_before_the_hooks_start_is_seen(self, programs, trace):
        renamed = "-DcuStreamBeginCapture_v2=begin_through_early_pointer"
        libraries = (programs.transport(), programs.library("reclaim/early_lookup"))
        program = programs.build("reclaim/scenes", renamed, *libraries)
        assert int(trace(program, "capturing", flags=["--reclaim"]).done.stdout) == 0

    def test_it_goes_on_when_gpuleak_is_killed(self, scenes):
        script = 'echo; read go; exec "$0" idle'
        command = [*GPULEAK, "run", "--simulate", "--reclaim", "--", "sh", "-c", script, scenes]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
            job.stdout.readline()
            job.kill()
            wait_for(lambda: job.poll() is not None)
            os.write(job.stdin.fileno(), b"\n")
            assert job.stdout.read() == b"0\n"

    def test_it_goes_on_when_nothing_can_be_recorded(self, scenes, trace):
        script = 'ulimit -f 8 && exec "$0" idle'
        traced = trace("sh", "-c", script, scenes, flags=["--reclaim"])
        assert (traced.done.stdout, traced.report["complete"]) == ("0\n", False)

    @pytest.mark.parametrize("damage", [": >", "rm"])
    def test_process_that_cannot_reclaim_runs_on_and_is_named(self, scenes, trace, damage):
        script = f'{damage} "$GPULEAK_JOURNALS/reclaim" && exec "$0" idle'
        traced = trace("sh", "-c", script, scenes, flags=["--reclaim"])
        assert int(traced.done.stdout) == LEAKED_MIB
        assert all("could not reclaim" in gap for gap in traced.report["gaps"])
        assert len(traced.report["gaps"]) == 2

    @pytest.mark.parametrize(
        ("name", "noun"), [("import_kept", "virtual-memory"), ("descriptor_kept", "descriptors")]
    )
    def test_report_says_what_is_out_of_scope(self, programs, trace, name, noun):
        traced = trace(programs.build(f"cases/{name}"), flags=["--reclaim-from", name])
        assert (traced.report["verdict"], traced.report["reclaimed_bytes"]) == ("leak", 0)
        assert any("does not cover" in e and noun in e for e in traced.report["notes"])

    def test_cache_that_levels_off_is_not_accused(self, programs, trace):
        program = programs.build("cases/saturating_cache")
        traced = trace(program, flags=["--reclaim-from", program.name])
        assert traced.report["reclaimed_bytes"] > 0
        assert check_status(traced) == 0
        assert "depends on" not in traced.done.stderr

    def test_pattern_that_matches_nothing_is_named(self, programs, trace):
        traced = trace(programs.build("cases/stale_import"), flags=["--reclaim-from", "libno*"])
        assert any("`libno*` matched no module" in note for note in traced.report["notes"])
        assert stranded(traced)["reclaim_option"] == "--reclaim-from stale_import"

    def test_fix_tries_it_and_offers_the_line(self, scenes):
        done = gpuleak("fix", "--simulate", "--reclaim", "--max-remedies", 0, "--", scenes, "idle")
        assert done.returncode == 0
        (row,) = (each for each in done.stdout.splitlines() if each.startswith("--reclaim"))
        assert row.endswith("stops it")
        assert f"gpuleak run --reclaim --simulate -- {scenes} idle" in done.stdout


def test_demo_shows_the_cure():
    done = gpuleak("demo", "--reclaim")
    assert done.stdout.count("640 MiB would be stranded in 40 IPC mappings") == 1
    assert "gpuleak reclaimed 640 MiB" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "--reclaim-from", "/usr/lib/libx.so", "--", "true"], "without its folder"),
        (["fix", "--reclaim-from", "", "--", "true"], "can match no file name"),
        (["run", "--reclaim-from", "x" * 3000, "--", "true"], "over 2,048 bytes"),
        (["attach", "--reclaim", "--no-inject", "1"], "Leave out --no-inject"),
    ],
)
def test_bad_options_are_refused(arguments, cause):
    done = gpuleak(*arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)
