import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support.programs import SOURCES


@pytest.fixture
def run_suite(programs):
    shutil.copy(SOURCES / "python/suite.py", "test_suite.py")
    environment = {**os.environ, "CASE": str(programs.build("cases/stale_import"))}

    def run(*options):
        command = [
            sys.executable,
            "-m",
            "pytest",
            "--strict-markers",
            "--junitxml=out.xml",
            *options,
        ]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    return run


@pytest.mark.parametrize(
    "workers", [[], pytest.param(["-n", "2"], marks=pytest.mark.slow)], ids=["alone", "xdist"]
)
def test_only_the_tests_that_leaked_fail_and_each_shows_its_finding(run_suite, workers):
    done = run_suite("--gpuleak-simulate", *workers)
    cases = ElementTree.parse("out.xml").iter("testcase")
    failures = {each.get("name"): each.findtext("failure") for each in cases if len(each)}
    expected = {
        "test_leaks": "LEAK  160 MiB in 40 live allocations",
        "test_leaks_and_then_sleeps": "LEAK  160 MiB in 40 live allocations",
        "test_child_leaks": "LEAK  320 MiB stranded in 40 IPC mappings",
        "test_one_buffer_over_budget": "64 MiB left behind is over the budget of 8 MiB",
        "test_misspelt_budget": "Did you mean `8MiB`?",
    }
    assert (done.returncode, failures.keys()) == (1, expected.keys()), done.stdout
    for name, phrase in expected.items():
        assert phrase in failures[name]
    assert "allocate  test_suite.py:" in failures["test_leaks"]
    assert "the tests together" not in done.stdout
    assert list(Path("journals").glob("gpuleak*")) == []


@pytest.mark.parametrize(
    ("tests", "status"),
    [
        ("@pytest.mark.parametrize('n', range(100))\ndef test_keeps(n): allocate(256)", 1),
        ("\n".join(f"def test_keeps_{n}(): allocate(640)" for n in range(40)), 1),
        (
            "\n".join(
                f"def test_keeps_{n}(): driver.cuMemFree_v2(allocate(256))" for n in range(30)
            ),
            0,
        ),
        (
            "@pytest.mark.gpuleak('1G')\n"
            "@pytest.mark.parametrize('n', range(30))\ndef test_keeps(n): allocate(256)",
            0,
        ),
    ],
    ids=["one function", "many functions", "healthy", "within their budgets"],
)
def test_tests_that_each_keep_a_buffer_fail_together(run_suite, tests, status):
    with open("test_suite.py", "a") as file:
        file.write(tests)
    done = run_suite("--gpuleak-simulate", "-k", "keeps")
    assert (done.returncode, " failed" in done.stdout) == (status, False), done.stdout
    count = 100 if "parametrize" in tests else 40
    assert (f"LEAK  25 GiB in {count} live allocations" in done.stdout) == bool(status)


def test_session_in_which_nothing_was_seen_does_not_pass(run_suite):
    done = run_suite("--gpuleak-simulate", "-k", "without_gpu")
    assert (done.returncode, "gpuleak: inconclusive" in done.stdout) == (3, True)


def test_not_asked_for_it_does_nothing(run_suite):
    done = run_suite()
    assert (done.returncode, "9 passed" in done.stdout, "gpuleak:" in done.stdout) == (
        0,
        True,
        False,
    )


@pytest.mark.slow
def test_what_the_workers_keep_adds_up(run_suite):
    with open("test_suite.py", "a") as file:
        file.write("@pytest.mark.parametrize('n', range(20))\ndef test_keeps(n): allocate(640)")
    done = run_suite("--gpuleak-simulate", "-k", "keeps", "--dist=each", "--tx=2*popen")
    assert (done.returncode, "40 passed" in done.stdout) == (1, True), done.stdout
    assert "LEAK  25 GiB in 40 live allocations" in done.stdout


@pytest.mark.slow
def test_worker_that_replaces_a_crashed_one_is_traced_too(run_suite):
    Path("test_crash.py").write_text("import os\ndef test_crashes(): os._exit(1)")
    tests = ["test_crash.py", "test_suite.py::test_leaks"]
    done = run_suite("--gpuleak-simulate", "-n", "1", *tests)
    assert "Worker gw0 crashed" in done.stdout
    assert "LEAK  160 MiB in 40 live allocations" in done.stdout
    assert list(Path("journals").glob("gpuleak*")) == []


POOL_TESTS = """
@pytest.fixture
def keep_block():
    segment, record = allocate(64).value, ctypes.CDLL(None).gpuleak_record_block
    record.argtypes = (ctypes.c_char_p, ctypes.c_void_p, ctypes.c_size_t)
    # After this many, the hook records a block only once dozens more have come.
    for size in (1024, 0) * 5000:
        record(b"mine", segment, size)
    return lambda size: record(b"mine", segment, size)

@pytest.mark.gpuleak("1MiB")
def test_pool_keeps(keep_block):
    keep_block(32 << 20)
    driver.cuMemFree_v2(allocate(2))
"""


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ([], 1),
        pytest.param(["--gpuleak-no-pools", "-n1"], 0, marks=pytest.mark.slow),
    ],
    ids=["pools", "no pools in a worker"],
)
def test_pools_last_block_counts_against_its_test_unless_pools_are_off(run_suite, options, status):
    with open("test_suite.py", "a") as file:
        file.write(POOL_TESTS)
    done = run_suite("--gpuleak-simulate", "-k", "pool_keeps", *options)
    assert done.returncode == status, done.stdout
    assert ("32 MiB left behind is over the budget" in done.stdout) == bool(status)
