"""Sets each device's growth, as NVML saw it, against what the ledger can account for."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpuleak.diagnosis.causes import CauseKey, JudgedCause
from gpuleak.diagnosis.growth.readings import UNKNOWN, Readings, readings_of
from gpuleak.diagnosis.growth.working_samples import DeviceUse, working_samples
from gpuleak.diagnosis.model import BOUNDED, LEAK, ChartPoint, DeviceReport, Growth, PoolTimeline
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import find_pools
from gpuleak.diagnosis.series import Figures, gains_of
from gpuleak.system.vendors import vendor_named
from gpuleak.trace.model import INSIDE, Holding, Sample

_CLAIMABLE_STATES = ("stranded", "orphaned", "unowned", "idle", "earlier", "earlier-stranded")
_SEEN_BYTES = 16 << 20
"""A true figure shows a change of more than this."""


def is_claimable(holding: Holding) -> bool:
    """Whether a holding may or may not keep memory alive, as a stranded registration does.

    Such a holding is credited only with what NVML bears out.
    """
    return not holding.counted and holding.state in _CLAIMABLE_STATES


def _is_traced(holding: Holding) -> bool:
    """Whether a cause's holding is part of the traced bytes, in itself or in a pool's segments."""
    return holding.counted or holding.state == INSIDE


def _growing_holdings(judged_causes: Sequence[JudgedCause]) -> list[Holding]:
    growing = (judged for judged in judged_causes if judged.judgement.verdict != BOUNDED)
    return [holding for judged in growing for holding in judged.cause.holdings]


@dataclass
class DeviceAccount:
    """Splits one device's growth during the work into the terms of the growth line.

    The growth lies between two of NVML's samples: `baseline`, where start-up ends, and `peak`.
    `users` are the indexes of the processes with a context on the device, and `holdings` are those
    of its memory.
    """

    view: NodeView
    index: int
    judged_causes: Sequence[JudgedCause]

    def __post_init__(self) -> None:
        node = self.view.node
        self.device = node.devices[self.index]
        self.vendor = vendor_named(self.device.vendor)
        self.users = [
            at for at, each in enumerate(node.processes) if self.index in each.first_context_ns
        ]
        self.knows_our_pids = any(sample.job_bytes for sample in self.device.samples)
        self.holdings = self._here(node.holdings)
        traced = self.view.series([each for each in self.holdings if each.counted])
        self.traced_bytes = traced.size_bytes
        self.claimable_bytes = self.bytes_of(filter(is_claimable, self.holdings))
        self.is_hidden = self.vendor.may_hide_memory and self._is_hidden()
        growing = _growing_holdings(self.judged_causes)
        self.samples = [] if self.is_hidden else working_samples(self._use(growing))
        self.readings = self.readings_of(self.samples)
        self.baseline = self.samples[0] if self.samples else None
        # Of equals, the one before shutdown began to move memory from one state to another.
        order = np.lexsort(
            (self.bytes_of(growing)[self.readings.moments], self.readings.used_bytes)
        )
        self._peak_index = int(order[-1]) if self.samples else 0
        self.peak = self.samples[self._peak_index] if self.samples else None
        self.job_growth_bytes = self._job_growth_bytes(traced.high_bytes)

    def _use(self, growing: Sequence[Holding]) -> DeviceUse:
        # A census only finds what was there already.
        new = [each for each in growing if not each.state.startswith("earlier")]
        growing_bytes = self.bytes_of(new) if new else None
        return DeviceUse(self.view, self.index, self.users, self.traced_bytes, growing_bytes)

    def readings_of(self, samples: Sequence[Sample]) -> Readings:
        return readings_of(samples, self.knows_our_pids or not self.users)

    @property
    def observed_bytes(self) -> int:
        """The growth that NVML saw, from the baseline to the peak."""
        return self.peak.used_bytes - self.baseline.used_bytes if self.peak and self.baseline else 0

    def _job_growth_bytes(self, traced_high_bytes: Figures) -> int | None:
        """How far the job's own memory rose above the baseline.

        The ledger also has the peaks that fall between NVML's samples.
        """
        if self.baseline is None or len(self.samples) < 2:
            return None
        own = self.readings.used_bytes - self.readings.others_bytes
        start, end = self.baseline.moment, self.view.moment_at(self.view.to_ns)
        traced_peak = traced_high_bytes[start + 1 : end + 1].max(initial=0)
        return int(max(own.max() - own[0], traced_peak - self.traced_bytes[start]))

    def bytes_of(self, holdings: Iterable[Holding]) -> Figures:
        """The holdings' memory on this device, at each moment."""
        here = self._here(holdings)
        return self.view.series(here).size_bytes if here else self.view.zeros

    def _here(self, holdings: Iterable[Holding]) -> list[Holding]:
        return [each for each in holdings if each.device == self.index and each.memory == "device"]

    def _is_hidden(self) -> bool:
        """Whether the device's figure plainly does not follow what is on the device."""
        if not (self.users and self.device.samples):
            return False
        used = {each.used_bytes for each in self.device.samples}
        settled = [each for each in self.device.samples if each.is_settled]
        traced = self.traced_bytes[[each.moment for each in settled]].tolist() or [0]
        has_moved = max(traced) - min(traced) > _SEEN_BYTES
        is_flat = len(used) == 1 and (has_moved or not max(used))
        return is_flat or 2 * max(used) + _SEEN_BYTES < max(traced)

    def surplus_bytes(self, readings: Readings) -> Figures:
        """What NVML shows beyond the counted holdings, overhead and other processes."""
        known = self.traced_bytes[readings.moments] + readings.overhead_bytes
        return readings.used_bytes - known - readings.others_bytes

    @cached_property
    def claimed_bytes(self) -> Figures:
        """At each sample, how much more than at the baseline the claimable holdings keep alive."""
        most = self.claimable_bytes[self.readings.moments]
        if not np.count_nonzero(most):
            return most
        surplus = self.surplus_bytes(self.readings)
        claimed: Figures = np.minimum(np.maximum(surplus - surplus[0], -most[0]), most)
        return claimed

    @cached_property
    def residual_bytes(self) -> Figures:
        """At each sample, what neither the ledger, overhead nor other processes account for."""
        return self.surplus_bytes(self.readings) - self.claimed_bytes

    @property
    def own_residual_bytes(self) -> Figures:
        """The part of the residual that NVML charges to the job's own processes, where it says."""
        _, used, job, others, _ = self.readings
        is_listed = (job != UNKNOWN) & self.knows_our_pids
        return self.residual_bytes - np.where(is_listed, used - job - others, 0)

    def growth_of(self, judged_causes: Sequence[JudgedCause]) -> int:
        """The part of the observed growth that these causes explain."""
        return self._sized_growth_of(judged_causes) + self.overhead_of(judged_causes)

    def displaced_by(self, judged_causes: Sequence[JudgedCause]) -> int:
        """How many bytes from before an attach were released while these causes grew."""
        counted = [each for each in _growing_holdings(judged_causes) if each.counted]
        gone = [
            each
            for each in self.view.displacement.displaced_by(counted)
            if each.device == self.index
        ]
        if not gone or self.baseline is None or self.peak is None:
            return 0
        sizes = self.view.series(gone).size_bytes
        return int(sizes[self.peak.moment] - sizes[self.baseline.moment])

    def _sized_growth_of(self, judged_causes: Sequence[JudgedCause]) -> int:
        if self.baseline is None or self.peak is None:
            return 0
        holdings = [holding for judged in judged_causes for holding in judged.cause.holdings]
        counted = self.bytes_of(filter(_is_traced, holdings))
        claimable = int(self.bytes_of(filter(is_claimable, holdings))[self.peak.moment])
        share = claimable / max(int(self.claimable_bytes[self.peak.moment]), 1)
        claimed = round(int(self.claimed_bytes[self._peak_index]) * share)
        gained = int(counted[self.peak.moment] - counted[self.baseline.moment])
        left = sum(int(self._left_in_pool(each)[self.peak.moment]) for each in judged_causes)
        return gained + claimed + left

    def _left_in_pool(self, judged: JudgedCause) -> Figures:
        """What leaked in a pool and was released before the peak. Its segments are still there."""
        holdings = judged.cause.holdings
        if not (self.peak and judged.judgement.verdict == LEAK and holdings[0].state == INSIDE):
            return self.view.zeros
        piled, end = self.view.series(self._here(holdings)), self.peak.moment
        fullest, left = piled.fullest(end), self.view.zeros.copy()
        sizes = piled.size_bytes[fullest : end + 1]
        left[fullest : end + 1] = (sizes[0] - sizes).clip(min=0)
        return left

    def overhead_of(self, judged_causes: Sequence[JudgedCause]) -> int:
        """The part of the overhead's growth that these causes' objects cost.

        Objects that pile up are a finding, and no longer the driver's overhead.
        """
        if self.baseline is None or self.peak is None:
            return 0
        holdings = _growing_holdings(judged_causes)
        measured = sum(each.overhead_bytes for each in holdings if each.device == self.index)
        return max(min(measured, self.peak.overhead_bytes - self.baseline.overhead_bytes), 0)

    def growth(self) -> Growth:
        """The terms of this device's growth line."""
        baseline, peak = self.baseline, self.peak
        if baseline is None or peak is None:
            return Growth()
        sized, overhead = (
            self._sized_growth_of(self.judged_causes),
            self.overhead_of(self.judged_causes),
        )
        traced = int(self.traced_bytes[peak.moment] - self.traced_bytes[baseline.moment])
        observed = self.observed_bytes
        at, others, residual = self._peak_index, self.readings.others_bytes, self.residual_bytes
        unexplained = int(residual[at] - residual[0])
        # What was in flight at the baseline and was kept or released since is no gain of anyone's.
        held = traced + int(self.claimed_bytes[at])
        sized = min(max(sized, 0), max(held, 0))
        return Growth(
            observed_bytes=observed,
            explained_bytes=observed - unexplained,
            unexplained_bytes=unexplained,
            findings_bytes=sized + overhead,
            other_allocations_bytes=held - sized,
            driver_overhead_bytes=peak.overhead_bytes - baseline.overhead_bytes - overhead,
            other_processes_bytes=int(others[at] - others[0]),
        )

    def bytes_by_cause(self) -> Iterator[tuple[CauseKey, tuple[int, ...]]]:
        for judged in self.judged_causes:
            holdings = judged.cause.holdings
            sizes = self.bytes_of(e for e in holdings if _is_traced(e) or is_claimable(e))
            if sign := {"earlier-stranded": 1, "earlier": -1}.get(holdings[0].state):
                sizes = sizes + sign * self._not_yet_shown_stranded()
            sizes = np.maximum((sizes + self._left_in_pool(judged))[self.readings.moments], 0)
            if np.count_nonzero(sizes):
                yield judged.cause.key, tuple(sizes.tolist())

    def _not_yet_shown_stranded(self) -> Figures:
        """An import from before an attach was stranded all along, not only since that was shown."""
        by_state = {e.cause.holdings[0].state: e.cause.holdings for e in self.judged_causes}
        shown = gains_of(self.bytes_of(by_state.get("earlier-stranded", []))).clip(min=0)
        not_yet_shown: Figures = shown.sum() - shown.cumsum()
        return not_yet_shown

    def _pool_timelines(self) -> Iterator[PoolTimeline]:
        moments = self.readings.moments
        pools = [each for each in find_pools(self.view) if each.total.device == self.index]
        for name in dict.fromkeys(each.total.pool for each in pools):
            named = [each for each in pools if each.total.pool == name]
            live = self.bytes_of([each.total for each in named])[moments]
            reserved = self.bytes_of([e for each in named for e in each.segments])[moments]
            yield PoolTimeline(
                name, tuple(live.tolist()), tuple(reserved.tolist()) * bool(reserved.any())
            )

    def report(self) -> DeviceReport:
        """What a diagnosis says of this device, without rates and findings."""
        moments, used, _, others, overhead = self.readings
        # By the calls alone: a figure taken from NVML would correlate with it by itself.
        held = self.traced_bytes[moments] + self.claimable_bytes[moments]
        seconds = map(self.view.times_s.__getitem__, moments.tolist())
        used_bytes = (each.used_bytes for each in self.samples)
        return DeviceReport(
            uuid=self.device.uuid,
            host=self.view.node.host,
            name=self.device.name,
            total_bytes=self.device.total_bytes,
            growth=self.growth(),
            baseline_s=self.view.times_s[self.baseline.moment] if self.baseline else None,
            peak_s=self.view.times_s[self.peak.moment] if self.peak else None,
            peak_used_bytes=self.peak.used_bytes if self.peak else None,
            correlation=_correlation(used, held),
            timeline=tuple(map(ChartPoint, seconds, used_bytes, held.tolist())),
            overhead_bytes=tuple(overhead.tolist()),
            others_bytes=tuple(others.tolist()),
            job_growth_bytes=self.job_growth_bytes,
            vendor=self.device.vendor,
            pools=tuple(self._pool_timelines()),
            start_unix_s=self.view.node.start_unix_s,
        )


def _correlation(used: Figures, held: Figures) -> float | None:
    if len(used) < 3:
        return None
    one, other = (each - each.sum(dtype=float) / len(each) for each in (used, held))
    spread = math.sqrt(one.dot(one) * other.dot(other))
    return round(float(one.dot(other)) / spread, 4) if spread else None
