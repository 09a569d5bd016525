"""Sets each device's growth, as NVML saw it, against what the ledger can account for."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import astuple

from gpuleak.diagnosis.causes import CauseKey, JudgedCause
from gpuleak.diagnosis.growth.neighbours import without_unlisted_neighbours
from gpuleak.diagnosis.model import BOUNDED, LEAK, ChartPoint, DeviceReport, Growth, PoolTimeline
from gpuleak.diagnosis.node_view import NodeView
from gpuleak.diagnosis.pools import find_pools
from gpuleak.diagnosis.series import Figures, Series
from gpuleak.system.vendors import vendor_named
from gpuleak.trace.model import INSIDE, Holding, Sample

_CLAIMABLE_STATES = ("stranded", "orphaned", "unowned", "idle", "earlier", "earlier-stranded")
_LATEST_START_SHARE = 1 / 4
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
    `users` are the indexes of the processes with a context on the device.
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
        traced = self._series_of([each for each in node.holdings if each.counted])
        self.traced_bytes, self._traced_high_bytes = traced.size_bytes, traced.high_bytes
        self.claimable_bytes = self.bytes_of([each for each in node.holdings if is_claimable(each)])
        self._bytes_per_s = 0.0
        self.is_hidden = self.vendor.may_hide_memory and self._is_hidden()
        self.samples = [] if self.is_hidden else self._working_samples()
        self.baseline = self.samples[0] if self.samples else None
        # Of equals, the one before shutdown began to move memory from one state to another.
        piling = self.bytes_of(_growing_holdings(self.judged_causes))
        self.peak = max(
            reversed(self.samples),
            key=lambda each: (each.used_bytes, piling[each.moment]),
            default=None,
        )

    @property
    def observed_bytes(self) -> int:
        """The growth that NVML saw, from the baseline to the peak."""
        return self.peak.used_bytes - self.baseline.used_bytes if self.peak and self.baseline else 0

    def add_rate(self, bytes_per_s: float) -> None:
        """Counts one more thing that is still growing here towards the time until it is full."""
        self._bytes_per_s += bytes_per_s

    def seconds_until_full(self, bytes_per_s: float) -> float | None:
        if not (bytes_per_s and self.peak and self.device.total_bytes):
            return None
        return max(self.device.total_bytes - self.peak.used_bytes, 0) / bytes_per_s

    def job_growth_bytes(self) -> int | None:
        """How far the job's own memory rose above the baseline.

        The ledger also has the peaks that fall between NVML's samples.
        """
        if self.baseline is None or len(self.samples) < 2:
            return None
        own = [each.used_bytes - self.others_bytes(each) for each in self.samples]
        start, end = self.baseline.moment, self.view.moment_at(self.view.to_ns)
        traced_peak = int(self._traced_high_bytes[start + 1 : end + 1].max(initial=0))
        return max(max(own) - own[0], traced_peak - int(self.traced_bytes[start]))

    def bytes_of(self, holdings: Sequence[Holding]) -> Figures:
        """The holdings' memory on this device, at each moment."""
        return self._series_of(holdings).size_bytes

    def _series_of(self, holdings: Sequence[Holding]) -> Series:
        here = (each for each in holdings if each.device == self.index and each.memory == "device")
        return self.view.series(here)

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

    def _start_up_end_ns(self) -> int:
        """When start-up ends, which is when the contexts exist.

        A process that joins after the growth began is overhead.
        """
        processes = self.view.node.processes
        ready_ns = sorted(
            max(processes[user].first_context_ns[self.index], self.view.work_start_ns(user))
            for user in self.users
        )
        # A census only finds what was there already.
        growing = [
            e for e in _growing_holdings(self.judged_causes) if not e.state.startswith("earlier")
        ]
        level = self.bytes_of(growing) if growing else self.traced_bytes
        under_way = int(np.argmax(level > level.max() * (0.1 if growing else 0.9)))
        limit_ns = min(map(self.view.work_end_ns, self.users))
        if level.any():
            limit_ns = min(limit_ns, int(self.view.times_ns[under_way]))
        # Nor is it start-up any longer when much of the work is done.
        work = self.view.work(self.users)
        before = work[self.view.moment_at(ready_ns[0])]
        if all(map(self.view.counts_work, self.users)) and work[-1] > before:
            late = work.searchsorted(before + _LATEST_START_SHARE * (work[-1] - before))
            limit_ns = min(limit_ns, int(self.view.times_ns[late]))
        return max((each for each in ready_ns if each <= limit_ns), default=ready_ns[0])

    def _working_samples(self) -> list[Sample]:
        """The samples from the end of start-up to the end of the work, settled ones if possible."""
        times_ns, samples = self.view.times_ns, self.device.samples
        if not self.users:
            return [
                each
                for each in samples
                if self.view.from_ns <= times_ns[each.moment] <= self.view.to_ns
            ]
        # Until the processes are listed, a neighbour's memory would pass for no one's.
        first_own = next((each for each in samples if each.job_bytes), None)
        if first_own and first_own.others_bytes:
            samples = [each for each in samples if each.others_bytes is not None]
        samples = without_unlisted_neighbours(samples, times_ns)
        start_ns, end_ns = self._start_up_end_ns(), max(map(self.view.work_end_ns, self.users))
        working = [each for each in samples if start_ns <= times_ns[each.moment] <= end_ns]
        settled = [each for each in working if each.is_settled]
        return self._from_true_start(samples, settled, start_ns) if len(settled) >= 2 else working

    def _from_true_start(
        self, samples: list[Sample], working: list[Sample], start_ns: int
    ) -> list[Sample]:
        """Puts start-up's last sample first, if the work began before the next was taken."""
        times_ns, start = self.view.times_ns, self.view.moment_at(start_ns)
        users = (self.view.node.processes[user] for user in self.users)
        opened_ns = (max(e.first_context_ns[self.index], e.attached_ns or 0) for e in users)
        since_ns = max(each for each in opened_ns if each <= start_ns)
        earlier = [
            each
            for each in samples
            if each.is_settled and since_ns < times_ns[each.moment] < start_ns
        ]
        at_start = self.traced_bytes[start]
        if (
            earlier
            and self.traced_bytes[earlier[-1].moment]
            == at_start
            != self.traced_bytes[working[0].moment]
        ):
            return [earlier[-1], *working]
        return working

    def others_bytes(self, sample: Sample) -> int:
        """Other processes' memory, or 0 where NVML cannot tell them from the job."""
        return (sample.others_bytes or 0) if self.knows_our_pids or not self.users else 0

    def surplus_bytes(self, sample: Sample) -> int:
        """What NVML shows beyond the counted holdings, overhead and other processes."""
        known = self.traced_bytes[sample.moment] + sample.overhead_bytes + self.others_bytes(sample)
        return sample.used_bytes - int(known)

    def claimed_bytes(self, sample: Sample) -> int:
        """How much more than at the baseline the claimable holdings keep alive."""
        if self.baseline is None:
            return 0
        surplus = self.surplus_bytes(sample) - self.surplus_bytes(self.baseline)
        least, most = (
            -self.claimable_bytes[self.baseline.moment],
            self.claimable_bytes[sample.moment],
        )
        return int(min(max(surplus, least), most))

    def residual_bytes(self, sample: Sample) -> int:
        """What neither the ledger, nor overhead, nor other processes account for."""
        return self.surplus_bytes(sample) - self.claimed_bytes(sample)

    def own_residual_bytes(self, sample: Sample) -> int:
        """The part of the residual that NVML charges to the job's own processes, where it says."""
        residual = self.residual_bytes(sample)
        if not self.knows_our_pids or sample.job_bytes is None:
            return residual
        return residual - (sample.used_bytes - sample.job_bytes - self.others_bytes(sample))

    def growth_of(self, judged_causes: Sequence[JudgedCause]) -> int:
        """The part of the observed growth that these causes explain."""
        return self._sized_growth_of(judged_causes) + self.overhead_of(judged_causes)

    def displaced_by(self, judged_causes: Sequence[JudgedCause]) -> int:
        """How many bytes from before an attach were released while these causes grew."""
        counted = [each for each in _growing_holdings(judged_causes) if each.counted]
        gone = [each for each in self.view.displaced_by(counted) if each.device == self.index]
        if not gone or self.baseline is None or self.peak is None:
            return 0
        sizes = self.view.series(gone).size_bytes
        return int(sizes[self.peak.moment] - sizes[self.baseline.moment])

    def _sized_growth_of(self, judged_causes: Sequence[JudgedCause]) -> int:
        if self.baseline is None or self.peak is None:
            return 0
        holdings = [holding for judged in judged_causes for holding in judged.cause.holdings]
        counted = self.bytes_of(list(filter(_is_traced, holdings)))
        claimable = int(
            self.bytes_of([each for each in holdings if is_claimable(each)])[self.peak.moment]
        )
        share = claimable / max(int(self.claimable_bytes[self.peak.moment]), 1)
        claimed = round(self.claimed_bytes(self.peak) * share)
        gained = int(counted[self.peak.moment] - counted[self.baseline.moment])
        left = sum(int(self._left_in_pool(each)[self.peak.moment]) for each in judged_causes)
        return gained + claimed + left

    def _left_in_pool(self, judged: JudgedCause) -> Figures:
        """What leaked in a pool and was released before the peak. Its segments are still there."""
        left = np.zeros_like(self.traced_bytes)
        holdings = judged.cause.holdings
        if self.peak and judged.judgement.verdict == LEAK and holdings[0].state == INSIDE:
            piled, end = self._series_of(holdings), self.peak.moment
            fullest = piled.fullest(end)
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
        unexplained = self.residual_bytes(peak) - self.residual_bytes(baseline)
        # What was in flight at the baseline and was kept or released since is no gain of anyone's.
        held = traced + self.claimed_bytes(peak)
        sized = min(max(sized, 0), max(held, 0))
        return Growth(
            observed_bytes=observed,
            explained_bytes=observed - unexplained,
            unexplained_bytes=unexplained,
            findings_bytes=sized + overhead,
            other_allocations_bytes=held - sized,
            driver_overhead_bytes=peak.overhead_bytes - baseline.overhead_bytes - overhead,
            other_processes_bytes=self.others_bytes(peak) - self.others_bytes(baseline),
        )

    def _held_bytes(self, sample: Sample) -> int:
        """What is held open at a sample, by the calls alone.

        A figure taken from NVML would correlate with it by itself.
        """
        return int(self.traced_bytes[sample.moment] + self.claimable_bytes[sample.moment])

    def _bytes_by_cause(self) -> Iterator[tuple[CauseKey, tuple[int, ...]]]:
        moments = [each.moment for each in self.samples]
        by_state = {
            each.cause.holdings[0].state: each.cause.holdings for each in self.judged_causes
        }
        # An import from before an attach was stranded all along, not only since that was shown.
        shown = np.diff(self.bytes_of(by_state.get("earlier-stranded", [])), prepend=0).clip(min=0)
        not_yet_shown = shown.sum() - np.cumsum(shown)
        for judged in self.judged_causes:
            held = [
                each for each in judged.cause.holdings if _is_traced(each) or is_claimable(each)
            ]
            sign = {"earlier-stranded": 1, "earlier": -1}.get(judged.cause.holdings[0].state, 0)
            sizes = self.bytes_of(held) + self._left_in_pool(judged) + sign * not_yet_shown
            if (sizes := sizes.clip(min=0)[moments]).any():
                yield judged.cause.key, tuple(sizes.tolist())

    def _pool_timelines(self) -> Iterator[PoolTimeline]:
        moments = [each.moment for each in self.samples]
        pools = [each for each in find_pools(self.view) if each.total.device == self.index]
        for name in dict.fromkeys(each.total.pool for each in pools):
            named = [each for each in pools if each.total.pool == name]
            live = self.bytes_of([each.total for each in named])[moments]
            reserved = self.bytes_of([e for each in named for e in each.segments])[moments]
            yield PoolTimeline(
                name, tuple(live.tolist()), tuple(reserved.tolist()) * bool(reserved.any())
            )

    def seconds(self, sample: Sample) -> float:
        return int(self.view.times_ns[sample.moment]) / 1e9

    def report(self, ids: Mapping[CauseKey, str]) -> DeviceReport:
        """What a diagnosis says of this device. `ids` has each cause's finding id."""
        timeline = tuple(
            ChartPoint(self.seconds(each), each.used_bytes, self._held_bytes(each))
            for each in self.samples
        )
        return DeviceReport(
            uuid=self.device.uuid,
            host=self.view.node.host,
            name=self.device.name,
            total_bytes=self.device.total_bytes,
            growth=self.growth(),
            baseline_s=self.seconds(self.baseline) if self.baseline else None,
            peak_s=self.seconds(self.peak) if self.peak else None,
            peak_used_bytes=self.peak.used_bytes if self.peak else None,
            correlation=_correlation(timeline),
            timeline=timeline,
            overhead_bytes=tuple(each.overhead_bytes for each in self.samples),
            others_bytes=tuple(map(self.others_bytes, self.samples)),
            seconds_until_full=self.seconds_until_full(self._bytes_per_s),
            job_growth_bytes=self.job_growth_bytes(),
            vendor=self.device.vendor,
            pools=tuple(self._pool_timelines()),
            rate_bytes_per_s=self._bytes_per_s,
            start_unix_s=self.view.node.start_unix_s,
            bytes_by_finding={
                ids[key]: sizes for key, sizes in self._bytes_by_cause() if key in ids
            },
        )


def _correlation(timeline: Sequence[ChartPoint]) -> float | None:
    used, held = [each.used_bytes for each in timeline], [each.held_bytes for each in timeline]
    if len(timeline) < 3 or len(set(used)) < 2 or len(set(held)) < 2:
        return None
    return round(float(np.corrcoef(used, held)[0, 1]), 4)


def total_growth(devices: Sequence[DeviceReport]) -> Growth:
    known = [astuple(each.growth) for each in devices if each.growth.observed_bytes is not None]
    return Growth(*(sum(term) for term in zip(*known, strict=True)))
