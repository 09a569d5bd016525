"""A reducer that is too far behind only counts calls, says so, and invents no leak."""

import pytest
from support.sharing import SharingNode
from support.synthetic import MIB

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.journal import node
from gpuleak.journal.node import NodeJournals
from gpuleak.workflows.reducing import reducer as reducing
from gpuleak.workflows.reducing.reducer import Reducer

pytestmark = pytest.mark.no_cover
_CACHE = 8


@pytest.mark.parametrize("leak_bytes_per_s", [0, 80 * MIB])
def test_skipped_stretches_are_counted_and_leave_nothing_open(
    tmp_path, monkeypatch, leak_bytes_per_s
):
    monkeypatch.setattr(node, "BUSY_CALLS", 0)
    monkeypatch.setattr(reducing, "_BACKLOG_CHECK_S", -1)
    ring = SharingNode(tmp_path, ranks=2, cache=_CACHE)
    reducer = Reducer.start(ring.job.folder, ring.job.run)
    for stretch in range(13):
        backlog = reducing.SKIPPING_FROM_BYTES + 1 if stretch % 4 == 2 else 0
        monkeypatch.setattr(NodeJournals, "most_unread_bytes", lambda *_, size=backlog: size)
        ring.work(1, 1000, leak_bytes_per_s)
        reducer.reduce(ring.job.now_ns)
    reducer.reduce(None)
    stranded = [e for e in reducer.ledger.holdings.by_key.values() if e.key.state == "stranded"]
    kept = sum(each.count for each in stranded) - 2 * _CACHE
    # Three of the thirteen seconds were skipped.
    assert kept == pytest.approx(leak_bytes_per_s * 10 / (2 * MIB), rel=0.02)
    diagnosis = diagnose(trace := reducer.finish(ring.end().run))
    assert [each.code for each in trace.nodes[0].gaps] == ["calls-skipped"]
    assert diagnosis.call_count == ring.call_count
    assert diagnosis.verdict == ("leak" if leak_bytes_per_s else "incomplete")
    leaks = [each.kind for each in diagnosis.findings if each.verdict == "leak"]
    assert leaks == ["stranded-ipc-mapping"] * bool(leak_bytes_per_s)
