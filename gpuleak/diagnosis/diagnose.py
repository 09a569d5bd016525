"""From a trace to its diagnosis."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from gpuleak.diagnosis import coverage
from gpuleak.diagnosis.causes import CauseKey
from gpuleak.diagnosis.findings.assembly import Run, make_finding
from gpuleak.diagnosis.findings.cause_summary import CauseSummary
from gpuleak.diagnosis.findings.identity import distinct_ids, numbered
from gpuleak.diagnosis.findings.outliers import ranks_on_a_gpu
from gpuleak.diagnosis.growth.device_summary import total_growth
from gpuleak.diagnosis.growth.terms import join_terms
from gpuleak.diagnosis.kinds import dead_owner, misuse
from gpuleak.diagnosis.model import LEAK, MISUSE, Diagnosis, Finding
from gpuleak.diagnosis.node_summary import NodeSummary, summarise_node
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import reclaim_notes, was_reclaiming
from gpuleak.diagnosis.selection import EVERYTHING, Selection
from gpuleak.diagnosis.setup import find_settings, find_versions
from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.system.vendors import caveats
from gpuleak.trace.model import Trace
from gpuleak.trace.reader import EncodedNodes


def diagnose(trace: Trace, selection: Selection = EVERYTHING) -> Diagnosis:
    """Finds and judges the causes on each node, and joins them into the run's findings."""
    selection.require_in(trace)
    stacks = Stacks(trace)
    nodes = _summaries(trace, stacks, selection)
    trace = replace(trace, nodes=[each.outline for each in nodes])
    devices = [device for each in nodes for device in each.devices]
    run = Run(trace.command, stacks, total_growth(devices), ranks_on_a_gpu(trace, selection))
    ids, findings = _join(nodes, run)
    process_growth = (growth for each in nodes for growth in each.process_growth)
    leaks = [each for each in findings if each.verdict == LEAK]
    return Diagnosis(
        simulated=trace.simulated,
        command=tuple(trace.command),
        exit_status=trace.exit_status,
        duration_s=max((node.moments_ns[-1] for node in trace.nodes), default=0) / 1e9,
        start_unix_s=min((node.start_unix_s for node in trace.nodes), default=0),
        end_unix_s=max((node.end_unix_s for node in trace.nodes), default=0),
        process_count=sum(len(node.processes) for node in trace.nodes),
        call_count=coverage.count_gpu_calls(trace),
        gaps=(*coverage.find_gaps(trace), *coverage.find_hidden_devices(devices)),
        notes=(
            *caveats(each.report.vendor for each in devices),
            *coverage.find_attach_notes(trace),
            *coverage.find_notes(devices),
            *reclaim_notes(trace, leaks, any(each.has_reclaimed for each in nodes)),
        ),
        growth=run.growth,
        devices=tuple(each.final_report(ids) for each in devices),
        findings=tuple(findings),
        balances=tuple(balance for each in nodes for balance in each.balances),
        failed_allocations=tuple(failed for each in nodes for failed in each.failed_allocations),
        versions=find_versions(trace),
        settings=find_settings(trace),
        selection=selection.describe(),
        attached=trace.attached,
        process_growth=tuple(sorted(process_growth, key=lambda each: -each.growth_bytes)),
        launch_count=coverage.count_launches(trace),
        unseen_pools=coverage.find_unseen_pools(trace, [each.pool_use for each in nodes]),
        reclaiming=was_reclaiming(trace),
        reclaimed_bytes=sum(each.reclaimed_bytes for each in nodes),
    )


def _summaries(trace: Trace, stacks: Stacks, selection: Selection) -> list[NodeSummary]:
    def summarise(index: int) -> NodeSummary:
        return summarise_node(NodeView(trace, trace.nodes[index], stacks, selection))

    indexes = range(len(trace.nodes))
    # A forked process would copy each page of decoded nodes that it reads.
    if not isinstance(trace.nodes, EncodedNodes):
        return list(map(summarise, indexes))
    from gpuleak.system.parallel import map_in_processes

    return map_in_processes(summarise, indexes)


def _join(nodes: Sequence[NodeSummary], run: Run) -> tuple[dict[CauseKey, str], list[Finding]]:
    """Each cause's id, and the findings in the report's order."""
    causes: dict[CauseKey, list[CauseSummary]] = defaultdict(list)
    for cause in (cause for each in nodes for cause in each.causes):
        causes[cause.key].append(cause)
    legacy_keys = {key: causes[key][0].legacy_key for key in causes}
    ids, legacy_ids = distinct_ids(causes), distinct_ids(legacy_keys.values())
    findings = [make_finding(causes[e], run, ids[e], legacy_ids[legacy_keys[e]]) for e in ids]
    misuses = [wrong for each in nodes for wrong in each.misuses]
    findings = _with_distinct_ids(
        misuse.fold_in(misuses, dead_owner.merge_earlier_exports(findings))
    )
    findings += join_terms([term for each in nodes for term in each.terms], run.growth)
    findings.sort(key=lambda e: (e.verdict not in (LEAK, MISUSE), -e.size_bytes, -e.count, e.id))
    return ids, findings


def _with_distinct_ids(findings: list[Finding]) -> list[Finding]:
    ids = numbered(each.id for each in findings)
    return [replace(each, id=name) for each, name in zip(findings, ids, strict=True)]
