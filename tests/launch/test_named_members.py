"""Jobs whose members are named by hand, as the pods of a Kubernetes job are."""

from pathlib import Path

import pytest
from support.cluster import leftovers, make_ssh, needs_nodes, start_on
from support.commands import GPULEAK, MIB, report_of
from support.metrics import read_metrics

from gpuleak import GpuleakError
from gpuleak.launch.launchers import named_membership


@needs_nodes
@pytest.mark.slow
def test_members_give_one_trace_that_says_who_is_missing_until_all_have_come(programs):
    ssh, program = make_ssh(), programs.build("cases/stale_import")

    def start(node, *options):
        options = ["--job=sync", "--members=3", "--metrics={host}.prom", *options]
        return start_on(ssh, node, [*GPULEAK, "run", "--simulate", *options, "--", program])

    for each in [start("a", "--member=trainer"), start("b", "--member=0")]:
        assert (each.communicate(timeout=120)[0], each.returncode) == (b"", 0)
    (gap,) = report_of("trace.json")["gaps"]
    assert "Only 2 of the job's 3 members reported (0, trainer)" in gap

    said = start("c").communicate(timeout=120)[1]
    report = report_of("trace.json")
    (finding,) = report["findings"]
    assert (finding["bytes"], report["gaps"]) == (3 * 320 * MIB, ())
    holders = {each["host"]: each["name"] for each in finding["holder"]["processes"]}
    assert holders == {"a": "trainer", "b": "member 0", "c": "c"}
    assert b"trainer (pid " in said
    assert (list(Path().glob("trace.*")), leftovers()) == ([Path("trace.json")], [])
    assert [read_metrics(f"{node}.prom").values("finding_bytes") for node in "abc"] == [
        [320 * MIB]
    ] * 3


@pytest.mark.parametrize(
    ("job", "member", "count", "phrase"),
    [
        ("sync", None, None, "go together"),
        (None, "trainer", 2, "go together"),
        ("", None, 2, "--job `` is not a name"),
        ("sync", "$(POD_NAME)", 2, "any variable in it is set"),
        ("sync", "two\nlines", 2, "is not a name"),
    ],
)
def test_names_that_cannot_be_meant_are_refused(job, member, count, phrase):
    with pytest.raises(GpuleakError, match=phrase):
        named_membership(job, member, count)
