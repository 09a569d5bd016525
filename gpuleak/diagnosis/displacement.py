"""Sets what came after an attach against the earlier references that went meanwhile.

A full cache that replaces its entries would otherwise seem to fill.
"""

import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gpuleak.diagnosis.judge.constants import SET_UP_SHARE, SUSPECT_STAGES
from gpuleak.diagnosis.series import Figures, Series, gains_of, without_arrivals_in_teardown
from gpuleak.trace.model import INSIDE, POOL_TOTAL, Holding

if TYPE_CHECKING:
    from gpuleak.diagnosis.node_view import NodeView

_OWNERS_STATES = ("mapped", "exported", "closed")


class Displacement:
    """Which of a node's holdings took the place of references from before an attach."""

    def __init__(self, view: "NodeView") -> None:
        # A cycle would keep the node in memory until the next collection.
        self._view: NodeView = weakref.proxy(view)
        self._claims: dict[int, Figures] = {}
        self._pool_moments: dict[int, tuple[int, int]] = {}

    def displaced_by(self, holdings: Sequence[Holding]) -> list[Holding]:
        """The releases of references like these that were made before gpuleak attached."""
        if not self._view.trace.attached:
            return []
        sides = {_side(each) for each in holdings if not each.state.startswith("earlier")}
        return [
            each
            for kind, process in sides
            for each in self._view.holdings_of("displaced", kind)
            if each.holder.process == process
        ]

    def net_series(self, holdings: Sequence[Holding]) -> Series:
        """The holdings' totals with the references that they displace, as if seen to come."""
        view, series = self._view, self._view.series(holdings)
        is_pooled = bool(holdings) and holdings[0].state == INSIDE
        if is_pooled:
            series = without_arrivals_in_teardown(series)
        if not (displaced := self.displaced_by(holdings)):
            return series
        # Which path the earlier ones came by is not known, so each takes its share.
        rivals, released = self._rivals(holdings), view.series(displaced)
        if not is_pooled:
            own, everyone = (sum(e.peak_count for e in each) for each in (holdings, rivals))
            return _with_displaced(series, released, min(own / max(everyone, 1), 1))
        # What goes after their peak made no room for them, as when the program ends.
        peak = series.counts[: view.work_end(holdings[0].holder.process) + 1].argmax()
        released = Series(*(each.clip(max=each[peak]) for each in released))
        return _with_displaced(series, released, self._shares_in_pool(holdings, rivals))

    def _rivals(self, holdings: Sequence[Holding]) -> list[Holding]:
        """All holdings that may have displaced the same references, these among them."""
        sides, states = set(map(_side, holdings)), {each.state for each in holdings}
        return [
            each
            for kind in {kind for kind, _ in sides}
            for state in states
            for each in self._view.holdings_of(kind, state)
            if _side(each) in sides
        ]

    def _shares_in_pool(
        self, holdings: Sequence[Holding], rivals: Sequence[Holding]
    ) -> NDArray[np.float64]:
        """Their share of the releases at each moment."""
        everyone, own = (sum(map(self._claim, each), np.zeros(2)) for each in (rivals, holdings))
        overall = own.sum() / max(everyone.sum(), 1)
        early, late = np.where(everyone, own / everyone.clip(min=1), overall).clip(max=1)
        shares = np.full(len(self._view.zeros), late)
        shares[: self._early_and_fullest(holdings[0].holder.process)[0] + 1] = early
        return shares

    def _claim(self, holding: Holding) -> Figures:
        """How many earlier blocks a holding may have taken the place of, early and later.

        Most of a pool's blocks are in flight, so only those count that stayed until its peak.
        A state that each step replaces has all of its own early, and a long window only by degrees.
        """
        if id(holding) not in self._claims:
            set_up, end = self._early_and_fullest(holding.holder.process)
            lows, last_quarter = self._view.series([holding]).low_counts, end * 3 // 4
            early = lows[min(set_up, last_quarter) : end + 1].min()
            later = lows[last_quarter : end + 1].min() - early
            self._claims[id(holding)] = np.array([early, later * (later >= SUSPECT_STAGES)])
        return self._claims[id(holding)]

    def _early_and_fullest(self, process: int) -> tuple[int, int]:
        """The last moment that the judge may take for set-up, and that of the pools' peak."""
        if process not in self._pool_moments:
            view = self._view
            totals = (
                e for e in view.holdings_of(POOL_TOTAL, INSIDE) if e.holder.process == process
            )
            end, work = view.series(totals).fullest(view.work_end(process)), view.work([process])
            self._pool_moments[process] = int(work.searchsorted(SET_UP_SHARE * work[end])), end
        return self._pool_moments[process]


def _side(holding: Holding) -> tuple[str, int]:
    """Its kind, and the process whose release would end it."""
    is_owners = holding.state in _OWNERS_STATES
    return holding.kind, (holding.owner if is_owners and holding.owner else holding.holder).process


def _with_displaced(
    series: Series, released: Series, shares: NDArray[np.float64] | float
) -> Series:
    """Adds references that are all there at first and go one by one. Unsized ones are average.

    Of those that go at a moment, only that moment's share counts.
    """
    gone = ((gains_of(each) * shares).cumsum() for each in (released.counts, released.size_bytes))
    counts, sizes = ((each[-1] - each).round().astype(np.int64) for each in gone)
    if not released.size_bytes[-1]:
        sizes = counts * (series.size_bytes.max() // max(int(series.counts.max()), 1))
    extra = (counts, sizes, counts, sizes, sizes, np.zeros_like(counts))
    return Series(*(part + more for part, more in zip(series, extra, strict=True)))
