"""Decides when to read which device, and when to list its processes.

A device's memory figure costs the job nothing. Listing its processes holds up the job's allocations
for as long as it takes, which grows with their number, so lists get only a share of the time.
"""

from collections import deque
from collections.abc import Collection, Mapping

_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S, _READINGS_BY_AGE = 0.01, 0.1, 1 / 200
_LONGEST_LIST_INTERVAL_S, _LISTS_BY_AGE = 1.0, 1 / 8
_SHARE_FOR_NEEDED_LISTS, _SHARE_FOR_CHECKS = 1 / 100, 1 / 500
_SHARE_AFTER_ATTACHING = 1 / 8
"""A large share: an attach may last only seconds, and its growth counts from its first reading to
its last."""


def interval_at(age_s: float) -> float:
    """The pause between readings.

    It grows with the newest process's age, as timelines are thinned.
    """
    return min(max(age_s * _READINGS_BY_AGE, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)


class SamplingPlan:
    """Keeps the times and costs of earlier readings, from which the next ones follow."""

    def __init__(self, now_s: float, is_attached: bool = False) -> None:
        self._is_attached = is_attached
        self._arrived_s = now_s
        self._listed_s: dict[str, float] = {}
        self._list_costs_s: dict[str, deque[float]] = {}
        self._round_times_s = deque([0.0], maxlen=8)

    def note_arrival(self, now_s: float) -> None:
        self._arrived_s = now_s
        self._listed_s.clear()

    def note_list(self, uuid: str, now_s: float, cost_s: float) -> None:
        self._listed_s[uuid] = now_s
        self._list_costs_s.setdefault(uuid, deque(maxlen=2)).append(cost_s)

    def choose(self, now_s: float, is_shared: Mapping[str, bool]) -> dict[str, bool]:
        """The devices to read now, and whether to list the processes of each.

        Where others are on a device, a reading needs their part. Elsewhere a list only checks that
        no one has come.
        """
        shared = [uuid for uuid in is_shared if is_shared[uuid]]
        need_s = self._needed_interval_s(self._cost_s(shared), now_s - self._arrived_s)
        check_s = max(
            self._cost_s(is_shared.keys() - shared) / _SHARE_FOR_CHECKS,
            min((now_s - self._arrived_s) * _LISTS_BY_AGE, _LONGEST_LIST_INTERVAL_S),
        )
        chosen = {}
        for uuid, needs_list in is_shared.items():
            listed_s = self._listed_s.get(uuid)
            is_due = listed_s is None or now_s - listed_s >= (need_s if needs_list else check_s)
            if is_due or not needs_list:
                chosen[uuid] = is_due
        return chosen

    def _needed_interval_s(self, cost_s: float, age_s: float) -> float:
        if self._is_attached:
            return cost_s / _SHARE_AFTER_ATTACHING
        shortest_s, longest_s = cost_s / _SHARE_FOR_NEEDED_LISTS, cost_s / _SHARE_FOR_CHECKS
        return min(max(age_s * _READINGS_BY_AGE, shortest_s), longest_s)

    def _cost_s(self, uuids: Collection[str]) -> float:
        return sum(min(self._list_costs_s.get(uuid, [0])) for uuid in uuids)

    def pause_s(self, now_s: float, round_s: float) -> float:
        # An NVML that is always slow is asked less often too. A single slow answer only means that
        # it waited for a context to be made.
        self._round_times_s.append(round_s)
        return min(max(interval_at(now_s - self._arrived_s), 4 * min(self._round_times_s)), 0.5)
