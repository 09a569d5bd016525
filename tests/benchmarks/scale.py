"""Many calls, a long job, and many nodes. The journals and parts are generated."""

import contextlib
import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import msgspec
from benchmarks import measuring
from benchmarks.costs import print_costs
from benchmarks.hook_cost import instant_driver
from msgspec.structs import replace
from support.commands import GPULEAK, report_of
from support.histories import churning_job, messaging_job, ring_job

from gpuleak.system import procfs
from gpuleak.trace.reader import read_trace
from gpuleak.workflows.cluster.parts import Parts, PartWriter
from gpuleak.workflows.reducing.reducer import Reducer

_MB = 10**6


def many_calls(rounds):
    jobs = {
        f"{count // 10**6} million calls": churning_job(Path(), count)
        for count in (10**6, 10**7, 10**8)
    }
    jobs["10 million calls, for messages from the same buffers"] = messaging_job(Path(), 10**7)
    jobs["0.2 million calls, each about a new shared buffer"] = ring_job(Path(), 6250)
    print_costs({name: ["recover", job.folder.root] for name, job in jobs.items()}, rounds)
    for each in jobs.values():
        each.folder.remove()


def _most_megabytes(*command):
    """Of all its processes together."""
    most_bytes = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            # One that has just ended has no figure.
            with contextlib.suppress(IndexError):
                sizes = map(measuring.proportional_bytes, procfs.family(process.pid))
                most_bytes = max(most_bytes, sum(sizes))
            time.sleep(0.01)
    return round(most_bytes / _MB)


def many_nodes(rounds, nodes=512):
    job = ring_job(Path(), 400, size=8 * nodes)
    trace = Reducer.start(job.folder, job.run).finish(job.run)
    PartWriter(Parts(Path("one")), lambda each: each).finish(trace)
    part = read_trace(*Path("one").iterdir())
    Path("parts").mkdir()
    for number in range(nodes):
        (node,) = part.nodes
        ranks = [replace(each, rank=8 * number + each.rank) for each in node.processes]
        # With one boot id, merge would take them for one machine and keep only its first readings.
        node = replace(node, host=f"node{number}", boot_id=f"boot{number}", processes=ranks)
        Path(f"parts/{number}.json").write_bytes(msgspec.json.encode(replace(part, nodes=[node])))
    measuring.run([*GPULEAK, "merge", "parts", "-o", "nodes.json"])
    print_costs({f"{8 * nodes:,} ranks on {nodes} nodes": ["report", "nodes.json"]}, rounds)
    report = report_of("nodes.json")
    (finding,) = report["findings"]
    assert all(each["timeline"] for each in report["devices"])
    assert (finding["verdict"], len(finding["holder"]["processes"])) == ("leak", 8 * nodes)
    size = os.path.getsize("nodes.json")
    together = _most_megabytes(*GPULEAK, "report", "nodes.json")
    return f"The trace takes {size / _MB:.0f} MB, and this report's processes {together} MB in all."


def long_job():
    traced, _ = instant_driver()
    program = measuring.programs().build("benchmarks/paced_churn", "-Linstant")
    Path("journals").mkdir()
    measuring.heading(
        "Calls", "Seconds", "Most on disk, MB", "The process's memory, MB", "Trace, MB"
    )
    for calls in (10**7, 10**8):
        sizes, done = [0], threading.Event()

        def watch(sizes=sizes, done=done):
            while not done.wait(0.05):
                used = subprocess.run(["du", "-sB1", "journals"], capture_output=True, text=True)
                sizes.append(int(used.stdout.split()[0]))

        threading.Thread(target=watch).start()
        began = time.perf_counter()
        environment = {**os.environ, "TMPDIR": os.path.abspath("journals")}
        try:
            peak_kb = int(measuring.run([*traced, program, calls], environment).stdout)
        finally:
            done.set()
        seconds, report = time.perf_counter() - began, report_of("trace.json")
        assert (report["call_count"], report["gaps"], report["findings"]) == (calls + 1, (), []), (
            report["gaps"]
        )
        figures = (max(sizes), peak_kb * 1024, os.path.getsize("trace.json"))
        measuring.row(f"{calls:,}", f"{seconds:.0f}", *(f"{each / _MB:.1f}" for each in figures))
    shutil.rmtree("journals")


def main(rounds):
    many_calls(min(rounds, 3))
    print()
    size = many_nodes(min(rounds, 3))
    print(f"\n{size}\n")
    long_job()
