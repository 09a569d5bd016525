"""The rules of the tree."""

import ast
import re
import subprocess
import sys
from pathlib import Path

from support.synthetic import ROWS

ROOT = Path(__file__).parents[1]
STAGES = [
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


def test_documented_calls_are_the_tables():
    rows = [
        line
        for line in (ROOT / "docs/calls.md").read_text().partition("\n## ")[0].splitlines()
        if line.startswith("| ")
    ]
    documented = [name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[-2])]
    assert sorted(documented) == sorted(row[0] for row in ROWS if row[3] != "look_up")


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
            assert section in [each.replace(" ", "-") for each in headings], (page, section)
