"""Judges one node by itself. What remains of it is small, and can pass between processes."""

from typing import NamedTuple

from msgspec.structs import replace

from gpuleak.diagnosis.causes import JudgedCause
from gpuleak.diagnosis.coverage import PoolUse, find_pool_use
from gpuleak.diagnosis.findings.cause_summary import CauseSummary, summarise_cause
from gpuleak.diagnosis.findings.failed_allocations import failed_allocations
from gpuleak.diagnosis.growth.device_summary import DeviceSummary
from gpuleak.diagnosis.growth.observed import find_process_growth
from gpuleak.diagnosis.growth.reconcile import DeviceAccount
from gpuleak.diagnosis.growth.terms import GrowingTerm, find_growing_terms
from gpuleak.diagnosis.kinds import KINDS
from gpuleak.diagnosis.kinds.misuse import Misuse, find_misuses
from gpuleak.diagnosis.kinds.objects import without_companion_objects
from gpuleak.diagnosis.kinds.peaks import with_peaks_named
from gpuleak.diagnosis.kinds.pool_blocks import without_parked_blocks
from gpuleak.diagnosis.model import Balance, FailedAllocation, ProcessGrowth
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.reclaiming import is_reclaimed
from gpuleak.trace.model import Node


class NodeSummary(NamedTuple):
    """All that the run's diagnosis needs of one node."""

    outline: Node
    """The node without its holdings, failures and samples."""
    devices: list[DeviceSummary]
    causes: list[CauseSummary]
    misuses: list[Misuse]
    terms: list[GrowingTerm]
    balances: list[Balance]
    failed_allocations: list[FailedAllocation]
    process_growth: list[ProcessGrowth]
    pool_use: PoolUse
    reclaimed_bytes: int
    has_reclaimed: bool
    """Also outside the selection."""


def summarise_node(view: NodeView) -> NodeSummary:
    node, judged_causes = view.node, _judged_causes(view)
    indexes = (at for at in range(len(node.devices)) if view.selection.has_device(node, at))
    accounts = [DeviceAccount(view, index, judged_causes) for index in indexes]
    devices = [(account, DeviceSummary(account)) for account in accounts]
    unsampled = [replace(each, samples=[]) for each in node.devices]
    return NodeSummary(
        outline=replace(node, devices=unsampled, holdings=[], failures=[]),
        devices=[device for _, device in devices],
        causes=[summarise_cause(each, devices) for each in judged_causes],
        misuses=find_misuses(view),
        terms=[term for each in devices for term in find_growing_terms(*each)],
        balances=_balances(view),
        failed_allocations=list(failed_allocations(view)),
        process_growth=list(find_process_growth(view)),
        pool_use=find_pool_use(view),
        reclaimed_bytes=sum(each.reclaimed_bytes for each in view.selected_holdings),
        has_reclaimed=any(map(is_reclaimed, node.holdings)),
    )


def _judged_causes(view: NodeView) -> list[JudgedCause]:
    found = list(with_peaks_named([judged for find in KINDS for judged in find(view)]))
    return list(without_parked_blocks(list(without_companion_objects(found))))


def _balances(view: NodeView) -> list[Balance]:
    return [
        Balance(view.name(index), each.kind, each.opens, each.closes, each.closes_in_shutdown)
        for index, process in enumerate(view.node.processes)
        if view.selection.has_process(view.node, index)
        for each in process.balances
    ]
