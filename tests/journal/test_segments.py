"""What is remembered of segments that were read and deleted."""

import pytest
from support.sharing import SharingNode

from gpuleak.workflows.reducing.reducer import Reducer


@pytest.mark.parametrize("loses_one", [False, True])
def test_deleted_segments_are_forgotten_and_a_lost_one_is_still_missed(tmp_path, loses_one):
    ring = SharingNode(tmp_path, ranks=1)
    reducer = Reducer.start(ring.job.folder, ring.job.run)
    for second in range(6):
        ring.work(1, 50)
        if loses_one and second == 2:
            max(ring.ranks[0].folder.glob("*.calls")).unlink()
        reducer.reduce(None)
        reducer.journals.discard_read_segments(ring.job.folder)
    (journal,) = reducer.journals.processes.values()
    assert not journal.read_counts
    (node,) = reducer.finish(ring.end().run).nodes
    assert [each.code for each in node.gaps] == ["journal-damaged"] * loses_one
