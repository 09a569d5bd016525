"""Which failed releases are the caller's fault."""

import errno

import pytest
from support.synthetic import GIB, MIB, Job

from gpuleak.diagnosis.diagnose import diagnose

FREE, DEREGISTER = "cuMemFree_v2", "ibv_dereg_mr"
FAULTS = (46, 205, 214, 220, 226, 227, 304, 700, 805, 810, 999, 1234)


@pytest.mark.parametrize(
    ("call", "result", "is_misuse"),
    [
        (FREE, 1, True),
        *((FREE, result, False) for result in FAULTS),
        ("cuStreamDestroy_v2", 400, True),
        (DEREGISTER, errno.EINVAL, True),
        (DEREGISTER, errno.EIO, False),
        ("fi_close", -errno.EBUSY, True),
        ("cuFileBufDeregister", 5024, True),
        ("cuFileBufDeregister", 5010, False),
        ("ncclCommDeregister", 4, True),
        ("ncclCommDeregister", 2, False),
        ("ucp_mem_unmap", -5, True),
        ("ucp_mem_unmap", -3, False),
    ],
)
def test_failed_release_is_misuse_only_if_its_error_means_a_wrong_argument(
    tmp_path, call, result, is_misuse
):
    job = Job(tmp_path)
    process = job.start()
    process.call("cuMemAlloc_v2", GIB, 8 * MIB)
    process.call(call, GIB, result=result)
    process.exit()
    trace = job.trace()
    trace.nodes[0].gaps.clear()
    assert [each.verdict for each in diagnose(trace).failing] == ["misuse"] * is_misuse
