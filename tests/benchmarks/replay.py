"""Whether 100 million generated calls give the same answer folded and replayed one by one."""

import time
from pathlib import Path

from benchmarks import measuring
from support.histories import churning_job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.journal.segments import unfolded
from gpuleak.ledger.folding import fold
from gpuleak.trace.writer import encode_trace
from gpuleak.workflows.reducing.reducer import Reducer


def main(_rounds):
    job, answers = churning_job(Path(), 10**8), []
    measuring.heading("Replay", "Seconds", "Calls", "Findings", "Trace, MB")
    for name, how in (("folded", fold), ("call by call", unfolded)):
        began, reducer = time.perf_counter(), Reducer.start(job.folder, job.run)
        reducer.fold = how
        trace = reducer.finish(job.run)
        diagnosis = diagnose(trace)
        findings = [(e.id, e.verdict, e.size_bytes, e.count) for e in diagnosis.findings]
        answers.append((findings, diagnosis.call_count, diagnosis.balances, diagnosis.growth))
        measuring.row(
            name,
            f"{time.perf_counter() - began:.0f}",
            f"{diagnosis.call_count:,}",
            ", ".join(f"{verdict} of {size >> 20} MiB" for _, verdict, size, _ in findings),
            f"{len(encode_trace(trace)) / 1e6:.1f}",
        )
    assert answers[0] == answers[1] and answers[0][0], answers
