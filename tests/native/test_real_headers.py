"""The rows of calls.def for libraries that need an adapter, against those libraries' own headers.

GPULEAK_TEST_HEADERS lists include folders, with colons between.
"""

import os
import re
from pathlib import Path

import pytest
from support.cases import assert_passes, only_finding
from support.commands import MIB
from support.programs import line_of

from gpuleak.trace.reader import read_trace

FOLDERS = [Path(each) for each in os.environ.get("GPULEAK_TEST_HEADERS", "").split(":") if each]
CASE = "cases/declared_registrations"
pytestmark = pytest.mark.skipif(not FOLDERS, reason="needs GPULEAK_TEST_HEADERS")

# The toolkit's own headers would clash with cuda_abi.h.
CUDA_HEADERS = {
    "cuda.h": '#include "cuda_abi.h"',
    "cuda_runtime.h": "typedef void *cudaStream_t, *cudaEvent_t;",
    "cuda_fp16.h": "",
    "cuda_bf16.h": "",
    "cuda_fp8.h": "",
}


def find(header):
    return next((each / header for each in FOLDERS if (each / header).exists()), None)


def cxi_declarations():
    """libcxi.h includes the adapter's and the kernel driver's headers, which are not packaged."""
    calls = re.findall(r"int cxil_(?:un)?map\([^)]*\);", find("libcxi/libcxi.h").read_text())
    structs = re.findall(r"struct \w+", "".join(calls))
    return "\n".join([*(f"{each};" for each in structs), *calls])


@pytest.fixture(scope="module")
def includes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("include")
    headers = dict(CUDA_HEADERS)
    if not find("cxi_prov_hw.h"):
        headers["libcxi/libcxi.h"] = cxi_declarations()
    for name, text in headers.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text + "\n")
    return [f"-isystem{each}" for each in (folder, *FOLDERS)]


needs_gdrcopy = pytest.mark.skipif(not find("gdrapi.h"), reason="needs gdrapi.h")


@pytest.mark.parametrize(
    ("call", "file", "ends"),
    [
        ("ibv_reg_mr_ex", "libibverbs.so.1", ["session"]),
        ("mlx5dv_devx_umem_reg", "libmlx5.so.1", ["session"]),
        ("mlx5dv_devx_umem_reg_ex", "libmlx5.so.1", ["session"]),
        ("mlx5dv_reg_dmabuf_mr", "libmlx5.so.1", ["session"]),
        ("cxil_map", "libcxi.so.1", ["exit"]),
        ("ncclCommRegister", "libnccl.so.2", ["session"]),
        ("ncclCommWindowRegister", "libnccl.so.2", ["session"]),
        ("cuFileBufRegister", "libcufile.so.0", ["session"]),
        pytest.param("gdr_pin_buffer", "libgdrapi.so.2", ["session"], marks=needs_gdrcopy),
        pytest.param("gdr_pin_buffer_v2", "libgdrapi.so.2", ["session"], marks=needs_gdrcopy),
    ],
)
def test_address_size_handle_and_session_are_read(programs, trace, includes, call, file, ends):
    mock = programs.library("mocks/declared", *includes, output=file)
    program = programs.build(CASE, *includes, str(mock))
    traced = trace(program, call)
    finding = only_finding(traced, "stranded-registration", "leak")
    assert (finding["memory"], finding["bytes"], finding["count"]) == ("device", 160 * MIB, 40)
    assert finding["owner"]["site"]["line"] == line_of(CASE, "free")
    assert [each["how"] for each in finding["releases"]] == ends
    assert len(read_trace(traced.path).nodes[0].failures) == 0
    assert_passes(trace(program, call, "healthy"))
