"""What a long reclaiming run says of the job, from generated journals and recorded traces."""

from collections import deque

import pytest
from support.commands import gpuleak
from support.recorded import RECORDED
from support.synthetic import GIB, MIB, Job

from gpuleak import load
from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.journal.events import OWED
from gpuleak.system.reclaim_board import MOST_RESERVED_COUNT

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("batch", [1, 800])
@pytest.mark.parametrize(
    ("most_entries", "verdict"),
    [(8, "bounded"), (MOST_RESERVED_COUNT + 600, "leak"), (10**6, "leak")],
)
def test_verdict_is_that_of_the_job_without_reclaiming(tmp_path, most_entries, verdict, batch):
    """Past the cap on reserved addresses, a cache that had no limit starts to evict. A busy
    holder is reclaimed from seldom, and in batches."""
    job, stale, waiting = Job(tmp_path, counts_work=True), deque(), set()
    owner, holder, reclaimed_bytes = job.start(), job.start(), 0
    for key in range(1, 4001):
        owner.call("cuMemAlloc_v2", GIB, 2 * MIB)
        owner.call("cuIpcGetMemHandle", GIB, related=key)
        if len(stale) == most_entries:
            oldest = stale.popleft()
            flags = 0 if oldest in waiting else OWED
            holder.call("cuIpcCloseMemHandle", oldest * GIB, related=oldest, flags=flags)
            waiting.discard(oldest)
        holder.call("cuIpcOpenMemHandle_v2", key * GIB, 2 * MIB, key)
        owner.call("cuMemFree_v2", GIB)
        waiting.add(key)
        while waiting and key % batch == 0:
            holder.call("reclaim_mapping", (one := waiting.pop()) * GIB, 2 * MIB, one)
            reclaimed_bytes += 2 * MIB
        stale.append(key)
        job.wait(0.002)
    owner.exit(), holder.exit()
    (finding,) = diagnose(job.trace()).findings
    assert (finding.verdict, finding.reclaimed_bytes) == (verdict, reclaimed_bytes)
    assert finding.count == pytest.approx(min(most_entries, 4000), abs=1)


@pytest.mark.parametrize(
    ("name", "kind", "reclaimed_mib"),
    [("solver-ucx", "stranded-ipc-mapping", 7680), ("dead-clients", "dead-owner-ipc-mapping", 768)],
)
def test_traces_from_a_real_gpu_name_what_was_reclaimed(name, kind, reclaimed_mib):
    diagnosis = load(RECORDED / f"reclaimed/{name}.json.gz")
    (finding,) = diagnosis.failing
    assert (finding.kind, diagnosis.reclaiming, diagnosis.complete) == (kind, True, True)
    assert finding.reclaimed_bytes == pytest.approx(reclaimed_mib * MIB, rel=0.02)


def test_diff_says_which_run_reclaimed():
    done = gpuleak(
        "diff", RECORDED / "ucx-random.json.gz", RECORDED / "reclaimed/solver-ucx.json.gz"
    )
    assert "nothing -> leak, 3.4 GiB in 108, which was reclaimed" in done.stdout
    assert done.stdout.count("reclaimed") == 1
