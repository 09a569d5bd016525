"""How findings compare with the truth, in the recorded real-GPU traces."""

import re

from benchmarks.measuring import heading, row
from support.commands import MIB
from support.recorded import RECORDED

import gpuleak


def main(_rounds):
    heading("Run", "Verdict", "Ring prints", "Finding", "Its peak", "Unexplained")
    for output in sorted(RECORDED.glob("*.txt")):
        diagnosis = gpuleak.load(output.with_suffix(".json.gz"))
        printed = re.findall(r"growth_mib (-?\d+)", output.read_text())[-1:] or ["-"]
        top = next(iter(diagnosis.findings), None)
        sizes = (top.size_bytes // MIB, top.peak_bytes // MIB) if top else ("-", "-")
        verdict = top.verdict if top else "none"
        row(output.stem, verdict, *printed, *sizes, diagnosis.growth.unexplained_bytes // MIB)
    print()
    heading("Attached to", "Verdict", "NVML's growth", "Finding", "Stranded before")
    for path in sorted(RECORDED.glob("*attach*")):
        diagnosis = gpuleak.load(path)
        top = next(e for e in diagnosis.findings if not e.kind.startswith("earlier"))
        earlier = (e.size_bytes for e in diagnosis.findings if e.kind.startswith("earlier-str"))
        sizes = (diagnosis.growth.observed_bytes, top.size_bytes, sum(earlier))
        row(path.name.split(".")[0], top.verdict, *(each // MIB for each in sizes))
