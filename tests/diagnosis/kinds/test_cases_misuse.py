import pytest
from support.cases import assert_passes, lines_of, on_every_vendor, only_finding, only_on
from support.commands import MIB
from support.programs import line_of

pytestmark = pytest.mark.any_driver

# The kind, the earlier call that explains it, the wrong call, and a word of the reason.
MISUSES = {
    "second-close": ("second-release", "first close", "second close", "another's memory"),
    "second-unmap": ("second-release", "first unmap", "second unmap", "another's memory"),
    "late-open": ("late-open", "early free", "open", "owner's free"),
    "managed-export": ("wrong-export", "managed", "export", "memory type as DEVICE"),
    "pool-export": ("wrong-export", "pool", "export", "cuMemPoolExportPointer"),
    "virtual-export": ("wrong-export", "virtual", "export", "cuMemExportToShareableHandle"),
    "inner-free": ("inner-release", "allocate", "inner free", "the block stayed"),
    "wrong-unregister": ("inner-release", "register", "unregister", "the block stayed"),
}
LEFT = {"inner-free": ("device", 160 * MIB), "wrong-unregister": ("host", 40 * MIB)}
# Level Zero cannot tell what a failed open meant, since the descriptor went with the memory.
ONLY_ON = {"late-open": ["amd"], "managed-export": ["intel"], "pool-export": []}


def with_vendors(name):
    return only_on(name, *ONLY_ON.get(name, ["amd", "intel"]))


@on_every_vendor
@pytest.mark.parametrize("name", [with_vendors(name) for name in MISUSES])
def test_misuse_shows_both_calls_and_why(case, name, vendor):
    kind, earlier, wrong, reason = MISUSES[name]
    finding = only_finding(case("misuse", name), kind, "misuse")
    assert lines_of(finding) == (line_of("cases/misuse", earlier), line_of("cases/misuse", wrong))
    if kind == "wrong-export" and vendor != "nvidia":
        reason = "hipMalloc" if vendor == "amd" else "zeMemAllocDevice"
    assert reason in finding["reason"]
    if name in LEFT:
        assert (finding["memory"], finding["bytes"]) == LEFT[name]


@on_every_vendor
@pytest.mark.parametrize(
    "name",
    [with_vendors(name) for name in MISUSES if name not in ("pool-export", "virtual-export")],
)
def test_healthy_twin_passes(case, name):
    assert_passes(case("misuse", name, "healthy"))


def test_librarys_failed_export_is_probing_unless_the_job_then_fails(programs, trace):
    library = programs.library("cases/misuse", "-Dmain=probe", output="libuct_cuda.so.0")
    caller = programs.build("hazards/calls_probe", str(library))
    assert_passes(trace(caller, "managed-export"))
    only_finding(
        trace("sh", "-c", f"{caller} managed-export; exit 1", status=1), "wrong-export", "misuse"
    )
