"""Prints, from the recorded real-GPU traces, how each ring's finding compares with the truth."""

import re
from pathlib import Path

import gpuleak

MIB = 1 << 20

print(
    "| Run | Verdict | Ring prints | Finding | Its peak | Unexplained |\n|---|---|--:|--:|--:|--:|"
)
for output in sorted((Path(__file__).parents[1] / "traces").glob("*.txt")):
    diagnosis = gpuleak.load(output.with_suffix(".json.gz"))
    printed = re.findall(r"growth_mib (-?\d+)", output.read_text())[-1:] or ["-"]
    top = next(iter(diagnosis.findings), None)
    sizes = (top.size_bytes // MIB, top.peak_bytes // MIB) if top else ("-", "-")
    cells = [output.stem, top.verdict if top else "none", *printed, *sizes]
    print("|", " | ".join(map(str, [*cells, diagnosis.growth.unexplained_bytes // MIB])), "|")
