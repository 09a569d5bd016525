"""A journal from a vendor that gpuleak has never heard of, which describes itself."""

from pathlib import Path

import pytest
from support.synthetic import GIB, MIB, NUMBERS, Job

from gpuleak.diagnosis.diagnose import diagnose
from gpuleak.sampler import devices
from gpuleak.sampler.node_log import Gpu, Reading
from gpuleak.trace.error_classes import had_wrong_argument
from gpuleak.trace.reader import read_trace

DEVICE = "0000:c1:00.0"
NO_MEMORY, BAD_POINTER, BAD_LINK = 4104, 4097, 1
ROWS = {
    "acmeAlloc": "device_memory\tacquire",
    "acmeFree": "device_memory\trelease",
    "poolTake": "suballocation\tacquire",
    "poolGive": "suballocation\trelease",
}


@pytest.fixture
def job(tmp_path, monkeypatch):
    job = Job(tmp_path, counts_work=True)
    process = job.start()
    process.define("library\tacme\tacme\t65536\t1", f"device\t0\tacme\t{DEVICE}")
    errors = {NO_MEMORY: "out-of-memory", BAD_POINTER: "invalid-argument", BAD_LINK: "hardware"}
    process.define(*(f"error\tacme\t{result}\t{name}\t" for result, name in errors.items()))
    for number, (name, row) in enumerate(ROWS.items(), 1000):
        monkeypatch.setitem(NUMBERS, name, number)
        process.define(f"call\t{number}\t{name}\tacme\t{row}")
    return job


def finished(job):
    job.processes[0].exit()
    trace = job.trace()
    trace.nodes[0].gaps.clear()
    return trace


def test_leak_is_found_in_that_vendors_granules_on_its_device(job):
    (process,) = job.processes
    for number in range(100):
        process.call("acmeAlloc", GIB + number * MIB, 65537)
        process.launch_count += 100
        job.wait(0.01)
    trace = finished(job)
    (finding,) = diagnose(trace).failing
    assert (finding.kind, finding.size_bytes) == ("allocation-pile-up", 100 * 2 * 65536)
    assert [(each.uuid, each.vendor) for each in trace.nodes[0].devices] == [(DEVICE, "acme")]


@pytest.mark.parametrize(
    ("call", "result", "expected"),
    [
        ("acmeAlloc", NO_MEMORY, (1, [])),
        ("acmeAlloc", 2, (0, [])),
        ("acmeFree", BAD_POINTER, (0, ["misuse"])),
        ("acmeFree", BAD_LINK, (0, [])),
    ],
)
def test_errors_mean_what_that_vendor_says(job, call, result, expected):
    job.processes[0].call("acmeAlloc", GIB, MIB)
    job.processes[0].call(call, GIB, MIB, result=result)
    diagnosis = diagnose(finished(job))
    assert (len(diagnosis.failed_allocations), [e.verdict for e in diagnosis.failing]) == expected


def test_bytes_inside_a_parent_count_once_and_end_with_it(job):
    (process,) = job.processes
    process.call("acmeAlloc", GIB, 8 * MIB)
    for number in range(3):
        process.call("poolTake", GIB + number * MIB, MIB)
    process.call("poolGive", GIB)
    process.call("acmeFree", GIB)
    segment, blocks = finished(job).nodes[0].holdings
    assert [(e.counted, e.peak_bytes) for e in (segment, blocks)] == [
        (True, 8 * MIB),
        (False, 3 * MIB),
    ]
    assert [(each.how, each.count) for each in blocks.endings] == [("call", 1), ("session", 2)]


def test_second_vendors_source_is_read_beside_an_absent_first(monkeypatch):
    class Acme:
        driver_version = "7.1"
        gpus = (Gpu(DEVICE, "Acme One", GIB, vendor="acme"),)

        def read(self, uuid, with_processes):
            return Reading(uuid, 1, 2, 5 * MIB, None, True)

        def pids_on(self, uuid):
            return {77}

    def absent():
        raise devices.SourceUnavailable("no library")

    monkeypatch.setattr(devices, "SOURCES", (absent, Acme))
    found = devices.Devices()
    assert (found.read(DEVICE, False).used_bytes, found.pids_on(["0000:C1"])) == (5 * MIB, {77})


def test_hook_states_its_libraries_error_classes(programs, trace):
    trace(programs.build("hazards/every_call"))
    (refused,) = read_trace(Path("trace.json")).nodes[0].failures
    trace(programs.build("cases/misuse"), "second-close")
    wrong = read_trace(Path("trace.json")).nodes[0].failures[0]
    assert (refused.result, refused.error_class, had_wrong_argument(refused)) == (
        712,
        "other",
        False,
    )
    assert (wrong.result, wrong.error_class, had_wrong_argument(wrong)) == (
        1,
        "invalid-argument",
        True,
    )
