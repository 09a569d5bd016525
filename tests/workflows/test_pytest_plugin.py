import os
import shutil
import subprocess
import sys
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


def test_only_the_tests_that_leaked_fail_and_each_shows_its_finding(run_suite):
    done = run_suite("--gpuleak-simulate")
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
    assert os.listdir("journals") == []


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


def test_parallel_tests_are_refused(run_suite):
    done = run_suite("--gpuleak", "-n", "2")
    assert (done.returncode, "Add -n 0" in done.stderr) == (4, True)
