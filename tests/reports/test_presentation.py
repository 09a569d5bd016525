"""What reports say of a diagnosis. Most diagnoses here are written out, so no judge is involved."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace
from support.recorded import RECORDED
from support.synthetic import GIB, MIB, ROWS

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.diagnosis.gate.policy import evaluate
from gpuleak.diagnosis.model import (
    Attribution,
    Balance,
    ChartPoint,
    DeviceReport,
    Diagnosis,
    FailedAllocation,
    Finding,
    Growth,
    ProcessName,
    Remedy,
    StackFrame,
)
from gpuleak.reports import wording
from gpuleak.reports.csv import write_csv
from gpuleak.reports.dashboard import dashboard_lines
from gpuleak.reports.github import annotations
from gpuleak.reports.json import as_plain_data
from gpuleak.reports.junit import junit_xml
from gpuleak.reports.markdown import write_markdown
from gpuleak.reports.perfetto import write_perfetto
from gpuleak.reports.plot import make_plot
from gpuleak.reports.presentation import present
from gpuleak.reports.text import write_text
from gpuleak.trace.model import UNFINISHED
from gpuleak.trace.reader import read_trace

TRACES = sorted(RECORDED.glob("*.json*"))
RANK_0 = ProcessName("node", 100, 0)
REMEDY = Remedy("CACHE=n", True, "reopens for each transfer", "CACHE", "n", "any", None)
POOL_LABELS = ("Grew at", "Grew at")
ADVICE = re.compile(r"\b(Fix|Try|Next)\b|\bCACHE=n|Free each")


def frame(function, line=7):
    return StackFrame(function, "/src/app.c", line, "/bin/app", 0x100)


def finding(name, verdict="leak", size_bytes=GIB, **changes):
    holder = Attribution("app", None, None, (RANK_0,), (frame(name),), frame(name), None)
    summary = f"{size_bytes // MIB} MiB in 40 live allocations"
    head = (name, "allocation-pile-up", verdict, "device", size_bytes, size_bytes, 40, summary)
    made = Finding(*head, "The evidence.", holder, None, "device-memory")
    return replace(made, **{"remedies": (REMEDY,), "advice": ("Free each.",), **changes})


def device(sizes_by_finding, **changes):
    """NVML follows the findings exactly, from 1 GiB up."""
    held = [sum(point) for point in zip(*sizes_by_finding.values(), strict=True)]
    timeline = tuple(ChartPoint(at, GIB + size, size) for at, size in enumerate(held))
    made = DeviceReport("GPU-0", "node", "H200", 80 * GIB, Growth(), timeline=timeline)
    return replace(made, bytes_by_finding=sizes_by_finding, **changes)


def run(*findings, **changes):
    sizes = {e.id: (0, e.size_bytes // 2, e.size_bytes) for e in findings} or {"": (0, GIB, GIB)}
    total = sum(each.size_bytes for each in findings)
    growth = Growth(total, total, 0, total, 0, 0, 0)
    head = (False, ("./app",), 0, 3.0, 1, 500, (), (), growth)
    return replace(Diagnosis(*head, (device(sizes),), findings, (), (), {}, {}, ""), **changes)


def eight_leaks():
    """6,240 MiB in all."""
    sizes = (1280, 1120, 960, 800, 640, 560, 480, 400)
    return run(*(finding(f"step_{at}", "leak", size * MIB) for at, size in enumerate(sizes)))


def failure(rank=0, function="grow"):
    process = ProcessName("node", 100 + rank, rank)
    return FailedAllocation(
        "cuMemAlloc", 9 * GIB, GIB, 2.5, process, frame(function, 12), (), "GPU-0"
    )


def written(writer, diagnosis, *options):
    writer(diagnosis, file := io.StringIO(), *options)
    return file.getvalue()


def text(diagnosis, verbose=False):
    return written(write_text, diagnosis, verbose)


def markdown(diagnosis):
    return written(write_markdown, diagnosis).replace("\\", "")


def dashboard(diagnosis):
    _status, *lines = dashboard_lines(diagnosis, False, 80, False)
    return "\n".join(lines)


def junit(diagnosis):
    return ElementTree.fromstring(junit_xml(diagnosis, evaluate(diagnosis))).findtext(
        ".//system-out"
    )


def headline(shown):
    """Its first line, and those that hang under it."""
    return " ".join(re.match(r"\s*.*(\n {4,}\S.*)*", shown)[0].split())


for_each_format = pytest.mark.parametrize("show", [text, markdown, dashboard, junit])


@for_each_format
def test_headline_of_several_leaks_is_their_total(show):
    assert re.fullmatch(
        r"(LEAK|## Leak:) 6.1 GiB of device memory in 8 leaks", headline(show(eight_leaks()))
    )


def test_each_of_eight_leaks_is_named_and_only_the_total_reads_as_the_verdict():
    lines = text(eight_leaks()).splitlines()
    assert sum(line.startswith("LEAK") for line in lines) == 1
    assert all(any(f"step_{at}  app.c:7" in line for line in lines) for at in range(8))
    assert max(map(len, lines)) <= 80


def test_total_keeps_kinds_of_memory_apart_and_counts_what_has_no_bytes():
    diagnosis = run(
        finding("a", size_bytes=3 * GIB, memory="host"),
        finding("b"),
        finding("c"),
        finding("d", size_bytes=0, count=1200, holds="event"),
    )
    assert headline(text(diagnosis)) == (
        "LEAK 2 GiB of device memory, 3 GiB of host memory and 1,200 events in 4 leaks"
    )


def test_buffers_that_are_both_kept_and_registered_count_once():
    registered = finding("b", kind="registration-pile-up", holds="registration")
    assert headline(text(run(finding("a"), registered))) == (
        "LEAK 1 GiB of device memory and 40 registrations in 2 leaks"
    )


@pytest.mark.parametrize("show", [text, markdown, dashboard])
def test_gpu_full_is_for_all_leaks_on_the_device_that_fills_first(show):
    diagnosis = run(*(finding(name, seconds_until_full=100) for name in "ab"))
    devices = tuple(replace(diagnosis.devices[0], seconds_until_full=e) for e in (70, 50, None))
    shown = show(replace(diagnosis, devices=devices))
    assert re.findall(r"GPU full\W+in (.*) at this rate", shown) == ["50 s"]


@for_each_format
def test_small_undecided_finding_is_in_the_headline(show):
    small = finding("small", "undecided", 2 * MIB)
    assert "undecided: 2 MiB" in headline(show(run(finding("large"), small)))
    alone = headline(show(run(finding("cache", "bounded"), small)))
    assert re.match(r"(UNDECIDED|## Undecided:) 2 MiB", alone)


@pytest.mark.parametrize(("processes", "rows"), [((RANK_0,), [("In", "rank 0")]), ((), [])])
def test_finding_without_a_stack_accuses_no_one(processes, rows):
    growth = finding("a", holder=Attribution("", None, None, processes, (), None, None))
    (shown,) = present(run(growth)).findings
    assert shown.facts == (*rows, ("Why", "The evidence."))
    assert (shown.brief, shown.stacks) == (growth.summary, ())


def test_misuse_beside_a_leak_is_in_the_headline():
    wrong = finding("wrong", "misuse", 2 * GIB, count=3)
    assert re.match("LEAK 1024 MiB.* 3 wrong calls", headline(text(run(wrong, finding("a")))))


@for_each_format
@pytest.mark.parametrize("verdict", ["bounded", "undecided"])
def test_headline_names_the_pool_that_was_not_seen_into(show, verdict):
    diagnosis = run(finding("a", verdict))
    assert "pool" not in show(diagnosis)
    shown = show(replace(diagnosis, unseen_pools=("PyTorch",)))
    assert "did not see inside PyTorch's pool" in headline(shown)


@pytest.mark.parametrize(
    ("changes", "start"),
    [
        ({}, "NO LEAK nothing piles up in 500 traced calls"),
        ({"gaps": ("Lost.",)}, "INCOMPLETE nothing piles up in the part that was seen"),
        ({"gaps": (UNFINISHED,)}, "INCOMPLETE nothing has piled up so far"),
        ({"exit_status": -9}, "INCOMPLETE nothing piled up before the command was killed"),
        ({"call_count": 0}, "NOT SEEN"),
    ],
)
def test_only_a_run_that_was_seen_to_its_end_has_no_leak(changes, start):
    assert headline(text(run(**changes))).startswith(start)


def test_healthy_job_gets_a_few_lines_and_no_advice():
    nowhere = Attribution("PyTorch", None, None, (RANK_0,), (frame("malloc"),), None, None)
    diagnosis = run(*(finding(name, "bounded", holder=nowhere) for name in "abcd"))
    assert [line.split()[0] for line in text(diagnosis).splitlines()] == ["NO", "Growth", "Run"]
    for shown in (markdown(diagnosis), dashboard(diagnosis), written(write_csv, diagnosis)):
        assert not ADVICE.search(shown)
    assert not ADVICE.search(" ".join(wording.details(diagnosis.findings[0])))
    assert text(diagnosis, verbose=True).count("Try         CACHE=n") == 4


@pytest.mark.parametrize("show", [text, markdown, dashboard])
def test_bounded_stranded_memory_is_mentioned_in_one_line(show):
    stranded = [finding(name, "bounded", kind="stranded-ipc-mapping") for name in "abc"]
    shown = show(run(*stranded, finding("cache", "bounded")))
    (line,) = (each for each in shown.splitlines() if "stranded" in each)
    assert "3 GiB of device memory" in line


@pytest.mark.parametrize("name", ["ucx-4-regions", "ucx-no-cache"])
def test_one_ucx_remedy_does_not_recommend_the_other(name):
    diagnosis = diagnose(read_trace(RECORDED / f"{name}.json.gz"))
    assert not ADVICE.search(text(diagnosis, verbose=True))
    assert "MiB stranded" in text(diagnosis)
    assert as_plain_data(diagnosis)["findings"][0]["remedies"]


@pytest.mark.parametrize(
    ("verdict", "labels", "label"),
    [("leak", None, "Fix"), ("leak", POOL_LABELS, "Try"), ("undecided", None, "Try")],
)
def test_setting_is_a_fix_only_for_a_leak_whose_holder_was_seen(verdict, labels, label):
    diagnosis = run(finding("a", verdict, labels=labels))
    for show in (text, markdown, lambda each: str(wording.details(each.findings[0]))):
        assert re.findall(r"\b(?:Fix|Try)\b", show(diagnosis)) == [label]
        assert "The evidence." in show(diagnosis)


@for_each_format
@pytest.mark.parametrize("findings", [(), (finding("a", failed_allocation=failure()),)])
def test_running_out_of_memory_is_in_the_headline_with_every_failure_below(show, findings):
    failures = (failure(), failure(1), failure(2, "unrelated"))
    shown = show(run(*findings, failed_allocations=failures, exit_status=1))
    assert "The job ran out of memory." in headline(shown)
    words = " ".join(shown.split())
    assert "rank 0 grow app.c:12: cuMemAlloc of 9 GiB with 1 GiB free; also in rank 1" in words
    assert "rank 2 unrelated app.c:12" in words


def test_failure_that_the_job_survived_is_told_as_such_and_reaches_csv_and_github():
    diagnosis = run(failed_allocations=(failure(),))
    assert headline(text(diagnosis)).endswith("The job ran out of memory, and went on.")
    (row,) = csv.DictReader(io.StringIO(written(write_csv, diagnosis)))
    assert (row["verdict"], row["run_verdict"]) == ("out-of-memory", "clean")
    (annotation,) = annotations(diagnosis, evaluate(diagnosis), "/src")
    assert annotation.startswith("::warning title=gpuleak out of memory::rank 0  grow")


def test_failure_on_no_device_reaches_the_perfetto_export():
    diagnosis = run(failed_allocations=(replace(failure(), device=None),))
    events = json.loads(written(write_perfetto, diagnosis))["traceEvents"]
    assert [e["ts"] for e in events if e["name"].startswith("out of memory")] == [2_500_000]


def test_no_share_of_growth_is_above_the_whole():
    assert wording.headline(finding("a", share_of_growth=1.07)).endswith("(100% of growth)")
    both = run(*(finding(name, share_of_growth=0.6) for name in "ab"))
    assert headline(text(both)).endswith("(100% of growth)")


def test_negative_term_of_the_growth_is_said_to_be_given_back():
    growth = Growth(1022 * MIB, 1022 * MIB, 0, GIB, -2 * MIB, 0, 0)
    assert wording.growth(growth) == (
        "1022 MiB = 1 GiB findings + 0 B unexplained, less 2 MiB that other allocations gave back"
    )


def test_every_kind_has_a_plural():
    kinds = {row[2].replace("_", "-") for row in ROWS}
    balances = tuple(Balance(RANK_0, kind, 1, 1, 0) for kind in kinds)
    titles = [each.title for each in present(run(balances=balances)).balances]
    assert "Pinned host allocations" in titles
    assert [each for each in titles if re.search("[^a]ys$|ss$", each)] == []


def test_figure_stays_on_one_line_with_its_unit():
    for padding in range(40, 75):
        shown = text(run(notes=(f"{'x' * padding} and 128 MiB",)))
        assert "128 MiB" in shown


@pytest.mark.parametrize("path", TRACES, ids=lambda path: path.name)
def test_recorded_trace_leads_with_its_verdict_and_its_stack_meets_nvml(path):
    diagnosis = diagnose(read_trace(path))
    tag = "NO LEAK" if diagnosis.verdict == "clean" else diagnosis.verdict.upper()
    shown = text(replace(diagnosis, simulated=False))
    assert shown.startswith(f"{tag}  ")
    assert not re.search(r"\b(10[1-9]|1[1-9]\d)% of|[=+] -| - \d|under _", shown)
    assert "system" not in diagnosis.versions

    presentation = present(diagnosis)
    for each in (each for each in presentation.devices if each.report.timeline):
        plot, timeline = make_plot(presentation, each), each.report.timeline
        # Kernels that load lazily, and page tables, are all that may be left unexplained.
        allowed = 0.003 * max(plot.nvml_bytes) + 128 * (1 << 20)
        for at in range(len(timeline)):
            heights = [area.height_bytes[at] for area in plot.areas]
            assert min(heights, default=0) >= 0
            assert plot.floor_bytes + sum(heights) == pytest.approx(
                plot.nvml_bytes[at], abs=allowed
            )
        # Nothing from before an attach may seem to have grown.
        earlier = (e.id for e in diagnosis.findings if e.kind == "earlier-stranded-ipc-mapping")
        for sizes in (each.report.bytes_by_finding[name] for name in earlier):
            assert max(sizes) == sizes[0]
