"""How findings compare with the truth, in the recorded real-GPU traces and in generated ones."""

import re
from pathlib import Path

from benchmarks.measuring import heading, row
from support.commands import MIB
from support.recorded import RECORDED
from support.synthetic import by_chance, ring_trace, sometimes

import gpuleak
from gpuleak.diagnosis.diagnose import diagnose

_RUN_LENGTHS, _SEEDS = (60, 120, 240), range(40)


def leaks_called(evict, rounds):
    traces = (ring_trace(Path(), seed, rounds, evict) for seed in _SEEDS)
    return sum(any(f.verdict == "leak" for f in diagnose(each).findings) for each in traces)


def print_generated():
    shapes = {f"A cache that wanders around {n} entries": by_chance(n) for n in (10, 20, 30)}
    shapes["A leak that closes 3 mappings in 4"] = sometimes(0.75)
    heading(f"Called a leak, of {len(_SEEDS)} runs", *(f"{n} rounds" for n in _RUN_LENGTHS))
    for name, evict in shapes.items():
        row(name, *(leaks_called(evict, rounds) for rounds in _RUN_LENGTHS))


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
    print()
    print_generated()
