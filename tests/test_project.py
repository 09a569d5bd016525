"""The rules of the tree."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

from support.synthetic import HOOK, ROWS

ROOT = Path(__file__).parents[1]
STAGES = [
    "inside",
    "system",
    "sampler",
    "launch",
    "attach",
    "journal",
    "ledger",
    "trace",
    "diagnosis",
    "reports",
    "workflows",
    "cli",
]


def imported_stages(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom | ast.Import):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            parts = ((prefix + alias.name).split(".") for alias in node.names)
            yield from (
                each[1]
                for each in parts
                if each[0] == "gpuleak" and each[1:2] and each[1] in STAGES
            )


def test_each_stage_imports_only_earlier_ones():
    backwards = [
        (str(path.relative_to(ROOT)), other)
        for position, stage in enumerate(STAGES)
        for path in (ROOT / "gpuleak" / stage).rglob("*.py")
        for other in imported_stages(path)
        if STAGES.index(other) > position
    ]
    assert backwards == []


def test_trace_and_what_reads_it_know_neither_the_ledger_nor_the_journal():
    for stage in ("trace", "diagnosis", "reports"):
        for path in (ROOT / "gpuleak" / stage).rglob("*.py"):
            assert {"ledger", "journal"}.isdisjoint(imported_stages(path)), path


def test_every_folder_is_a_stage():
    folders = {each.parent.name for each in ROOT.glob("gpuleak/*/__init__.py")}
    assert folders == set(STAGES)


VENDORS = re.compile(
    r"(?i:cuda|nvml|nvidia|nccl|\bucx|open ?mpi|\bamd|rocm|\bhip\b|\bhsa|intel\b|level.zero|torch)"
    r"|\b(cu|hip|ze)[A-Z]"
)


def error_numbers_in(source):
    """A result may be told from 0, and from nothing else that is written in the code."""
    for node in ast.walk(ast.parse(source)):
        operands = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        texts = list(map(ast.unparse, operands))
        if any(re.search(r"\bresults?\b", each) for each in texts) and "0" not in texts:
            yield ast.unparse(node)


def test_ledger_and_judge_know_no_vendor_and_no_error_number():
    assert VENDORS.search("cuMemFree") and list(error_numbers_in("call.result in (2, 201)"))
    for folder in ("ledger", "diagnosis/judge"):
        for path in (ROOT / "gpuleak" / folder).rglob("*.py"):
            source = path.read_text()
            assert (VENDORS.search(source), list(error_numbers_in(source))) == (None, []), path


def test_hooks_files_include_each_other_in_no_circle():
    """A source file and its header count as one."""
    includes = {}
    for path in HOOK.rglob("*.[ch]"):
        unit = str(path.relative_to(HOOK).with_suffix(""))
        named = set(re.findall(r'#include "(\w+/\w+)\.h"', path.read_text())) - {unit}
        includes.setdefault(unit, set()).update(named)
    assert len(list(graphlib.TopologicalSorter(includes).static_order())) > 40
    from_core = (name for unit in includes if unit.startswith("core/") for name in includes[unit])
    assert {each.partition("/")[0] for each in from_core} == {"core", "stacks"}


def test_documented_calls_are_the_tables():
    rows = [
        line
        for line in (ROOT / "docs/calls.md").read_text().partition("\n## ")[0].splitlines()
        if line.startswith("| ")
    ]
    documented = [name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[-2])]
    names = (row[0].partition("__")[0] for row in ROWS if row[3] != "look_up")
    assert sorted(documented) == sorted(names)


def test_links_between_the_docs_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page, target)


def test_every_table_row_in_the_docs_is_in_a_table():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        tables = re.findall(r"(?:^\|.*\n)+", page.read_text(), re.M)
        assert [each for each in tables if not re.match(r".*\n\|-", each)] == [], page


def test_job_and_sampler_start_without_the_slow_imports():
    script = (
        "import sys, gpuleak.cli.main, gpuleak.workflows.run, gpuleak.sampler.main;"
        "print({'numpy', 'rich', 'symbolic', 'gpuleak.journal'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_links_to_sections_name_a_heading():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target, section in re.findall(r"\]\((?!http)([^)#]*)#([^)]+)", page.read_text()):
            text = (page.parent / target if target else page).read_text()
            headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
            anchors = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
            assert section in anchors, (page, section)
