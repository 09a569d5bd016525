"""From a trace to its diagnosis."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from gpuleak.diagnosis import coverage
from gpuleak.diagnosis.causes import CauseKey, JudgedCause
from gpuleak.diagnosis.findings.assembly import make_finding
from gpuleak.diagnosis.findings.failed_allocations import failed_allocations
from gpuleak.diagnosis.findings.identity import distinct_ids, legacy_key, numbered
from gpuleak.diagnosis.growth.observed import find_process_growth
from gpuleak.diagnosis.growth.reconcile import DeviceAccount, total_growth
from gpuleak.diagnosis.growth.terms import find_growing_terms
from gpuleak.diagnosis.kinds import KINDS, dead_owner, misuse
from gpuleak.diagnosis.kinds.objects import without_companion_objects
from gpuleak.diagnosis.kinds.peaks import with_peaks_named
from gpuleak.diagnosis.kinds.pool_blocks import without_parked_blocks
from gpuleak.diagnosis.model import LEAK, MISUSE, Balance, Diagnosis, Finding
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import reclaim_notes, was_reclaiming
from gpuleak.diagnosis.selection import EVERYTHING, Selection
from gpuleak.diagnosis.setup import find_settings, find_versions
from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.system.vendors import caveats
from gpuleak.trace.model import Trace


def diagnose(trace: Trace, selection: Selection = EVERYTHING) -> Diagnosis:
    """Finds and judges the causes on each node, and joins them into the run's findings."""
    selection.require_in(trace)
    stacks = Stacks(trace)
    views = [NodeView(trace, node, stacks, selection) for node in trace.nodes]
    judged_causes: dict[CauseKey, list[JudgedCause]] = defaultdict(list)
    accounts: list[DeviceAccount] = []
    for view in views:
        with view.caching():
            on_node = [judged for find in KINDS for judged in find(view)]
            on_node = list(without_companion_objects(list(with_peaks_named(on_node))))
            on_node = list(without_parked_blocks(on_node))
            indexes = (
                at for at in range(len(view.node.devices)) if selection.has_device(view.node, at)
            )
            accounts += (DeviceAccount(view, index, on_node) for index in indexes)
            for judged in on_node:
                judged.cause.measure()
        for judged in on_node:
            judged_causes[judged.cause.key].append(judged)
    legacy_keys = {key: legacy_key(judged_causes[key][0].cause) for key in judged_causes}
    ids, legacy_ids = distinct_ids(judged_causes), distinct_ids(legacy_keys.values())
    findings = [
        make_finding(judged_causes[key], accounts, ids[key], legacy_ids[legacy_keys[key]])
        for key in ids
    ]
    findings = _with_distinct_ids(misuse.fold_in(views, dead_owner.merge_earlier_exports(findings)))
    findings += find_growing_terms(accounts)
    findings.sort(key=lambda e: (e.verdict not in (LEAK, MISUSE), -e.size_bytes, -e.count, e.id))
    devices = tuple(account.report(ids) for account in accounts)
    growth = (each for view in views for each in find_process_growth(view))
    return Diagnosis(
        simulated=trace.simulated,
        command=tuple(trace.command),
        exit_status=trace.exit_status,
        duration_s=max((node.moments_ns[-1] for node in trace.nodes), default=0) / 1e9,
        start_unix_s=min((node.start_unix_s for node in trace.nodes), default=0),
        end_unix_s=max((node.end_unix_s for node in trace.nodes), default=0),
        process_count=sum(len(node.processes) for node in trace.nodes),
        call_count=coverage.count_gpu_calls(trace),
        gaps=(*coverage.find_gaps(trace), *coverage.find_hidden_devices(accounts)),
        notes=(
            *caveats(each.vendor for each in devices),
            *coverage.find_attach_notes(trace),
            *coverage.find_notes(accounts),
            *reclaim_notes(trace, [e for e in findings if e.verdict == LEAK]),
        ),
        growth=total_growth(devices),
        devices=devices,
        findings=tuple(findings),
        balances=tuple(balance for view in views for balance in _balances(view)),
        failed_allocations=tuple(each for view in views for each in failed_allocations(view)),
        versions=find_versions(trace),
        settings=find_settings(trace),
        selection=selection.describe(),
        attached=trace.attached,
        process_growth=tuple(sorted(growth, key=lambda each: -each.growth_bytes)),
        launch_count=coverage.count_launches(trace),
        unseen_pools=coverage.find_unseen_pools(views),
        reclaiming=was_reclaiming(trace),
        reclaimed_bytes=sum(e.reclaimed_bytes for view in views for e in view.selected_holdings),
    )


def _with_distinct_ids(findings: list[Finding]) -> list[Finding]:
    ids = numbered(each.id for each in findings)
    return [replace(each, id=name) for each, name in zip(findings, ids, strict=True)]


def _balances(view: NodeView) -> Iterator[Balance]:
    for index, process in enumerate(view.node.processes):
        for each in process.balances if view.selection.has_process(view.node, index) else ():
            yield Balance(
                view.name(index), each.kind, each.opens, each.closes, each.closes_in_shutdown
            )
