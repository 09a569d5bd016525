"""The shapes that real jobs have. A leak would fill any GPU if its loop went on; a healthy job not.

A healthy shape has shown its limit by the end of the run, at every length. One that is still
filling at a steady pace looks the same as a leak to any observer.
"""

from collections import OrderedDict, deque
from collections.abc import Callable
from typing import NamedTuple


class Shape(NamedTuple):
    write: Callable
    leaks: bool
    is_set_aside: bool
    """It was not looked at while the judge was tuned."""
    needs_sizes: bool


SHAPES = {}


def _shape(leaks):
    def decorator(set_aside=False, needs_sizes=False):
        def register(write):
            SHAPES[write.__name__.replace("_", "-")] = Shape(write, leaks, set_aside, needs_sizes)
            return write

        return register

    return decorator


leak, healthy = _shape(True), _shape(False)


def first_in_first_out(job, capacity, path=0):
    entries = deque()

    def insert():
        entries.append(job.hold(path))
        if len(entries) > capacity:
            job.drop(entries.popleft())

    return insert


def evicting_by_chance(job, usual, path=0):
    entries = []

    def insert():
        gone = [each for each in entries if job.random.random() < 1 / usual]
        job.drop(*gone)
        entries[:] = [*(each for each in entries if each not in gone), job.hold(path)]

    return insert


@leak()
def steady(job):
    for _ in job.each_round():
        job.hold()


@leak()
def every_fifth_round(job):
    for number in job.each_round():
        if number % 5 == 0:
            job.hold()


@leak()
def one_in_four_is_kept(job):
    for _ in job.each_round():
        slot = job.hold()
        if job.random.random() < 0.75:
            job.drop(slot)


@leak()
def freed_only_in_teardown(job):
    kept = [job.hold() for _ in job.each_round()]
    job.drop(*kept)
    job.launch(3)


@leak()
def then_a_save(job):
    steady(job)
    for _ in range(job.rounds):
        slot = job.hold(1, 2)
        job.launch(2, 1)
        job.drop(slot)


@leak()
def then_idle(job):
    steady(job)
    job.idle(25 * job.rounds)


@leak()
def after_a_long_set_up(job):
    for _ in range(2 * job.rounds):
        job.hold()
        job.launch(1, 1)
    steady(job)


@leak()
def from_half_way(job):
    job.work(job.share(1 / 2))
    for _ in job.each_round(job.share(1 / 2)):
        job.hold()


@leak()
def beside_a_cache(job):
    insert = first_in_first_out(job, job.share(1 / 5), path=1)
    for number in job.each_round():
        insert()
        if number % 4 == 0:
            job.hold(2)


@leak()
def on_a_caches_own_path(job):
    insert = evicting_by_chance(job, 6)
    for number in job.each_round():
        insert()
        if number % 3 == 0:
            job.hold()


@leak()
def once_an_epoch(job):
    for _ in range(12):
        epoch = [job.hold() for _ in job.each_round(job.share(1 / 12))]
        job.holds(2)
        job.drop(*epoch)


@leak()
def in_one_rank(job):
    insert = first_in_first_out(job, job.rounds if job.rank == 0 else 4)
    for _ in job.each_round():
        insert()


@leak()
def from_a_new_path_each_time(job):
    for number in job.each_round():
        if number % job.share(1 / 50) == 0:
            job.hold(1 + number // job.share(1 / 50))


@leak(needs_sizes=True)
def larger_before_the_old_is_freed(job):
    old = job.hold(0, 64)
    for number in job.each_round():
        new = job.hold(0, 64 + 2 * number)
        job.drop(old)
        old = new


def growing_with_snapshots(job, most, restarts=1):
    """A buffer that is replaced by a larger one, of which a few earlier versions are kept."""
    old, snapshots = job.hold(0, 8), deque()
    for number in job.each_round():
        step = number % job.share(1 / restarts)
        new = job.hold(0, 8 + 2 * step)
        if old not in snapshots:
            job.drop(old)
        old = new
        if step % job.share(1 / 7) == 0:
            snapshots.append(new)
        if len(snapshots) > most:
            job.drop(snapshots.popleft())


@leak(needs_sizes=True)
def larger_beside_its_best_version(job):
    growing_with_snapshots(job, 1)


@leak(needs_sizes=True)
def larger_beside_three_versions(job):
    growing_with_snapshots(job, 3)


@leak()
def with_idle_stretches(job):
    for number in job.each_round():
        job.hold()
        if number in (job.share(0.1), job.share(0.7)):
            job.idle(10 * job.rounds)


@leak()
def in_staggered_ranks(job):
    job.idle(3 * job.rounds * job.rank)
    steady(job)


@leak(set_aside=True)
def in_bursts(job):
    for _ in job.each_round():
        if job.random.random() < 0.2:
            job.holds(job.random.randint(1, 6))


@leak(set_aside=True)
def ever_faster(job):
    for number in job.each_round():
        if job.random.random() < number / job.rounds:
            job.hold()


@leak(set_aside=True)
def between_evaluations(job):
    for _ in range(4):
        for _ in job.each_round(job.share(0.2)):
            job.hold()
        evaluation = job.holds(10, path=1)
        job.work(job.share(0.05))
        job.drop(*evaluation)


@leak(set_aside=True)
def a_backlog(job):
    queue = deque()
    for number in job.each_round():
        queue.append(job.hold())
        if number % 3 == 2:
            job.drop(queue.popleft())


@leak(set_aside=True)
def beside_a_falling_level(job):
    loaded = job.holds(job.share(1 / 4), path=1)
    for number in job.each_round():
        job.hold()
        if number % 4 == 3 and loaded:
            job.drop(loaded.pop())


@healthy()
def balanced(job):
    for _ in range(job.rounds):
        slots = job.holds(3)
        job.work()
        job.drop(*slots)


@healthy()
def set_up_at_once(job):
    job.holds(40)
    job.work(job.rounds)


@healthy()
def slow_load(job):
    layers = []
    for _ in range(job.rounds):
        layers.append(job.hold())
        job.launch(1, 8)
    job.work(job.rounds)
    job.drop(*layers)


@healthy()
def warm_up(job):
    for number in job.each_round():
        if number < job.share(0.3):
            job.hold()


@healthy()
def there_and_back(job):
    kept = [job.hold() for _ in job.each_round(job.share(0.6))]
    while kept:
        job.launch(12, 3)
        job.drop(kept.pop())


@healthy()
def epochs(job):
    for epoch in range(5):
        kept = [job.hold() for _ in job.each_round(job.share(1 / 5))]
        if epoch < 4:
            job.drop(*kept)


@healthy()
def phases(job):
    for path, count in enumerate((10, 30, 20)):
        working_set = job.holds(count, path)
        job.work(job.share(1 / 3))
        job.drop(*working_set)


@healthy()
def three_ever_larger_sets(job):
    for count in (8, 16, 32):
        working_set = job.holds(count)
        job.work(job.share(1 / 3))
        job.drop(*working_set)


@healthy()
def first_in_first_out_cache(job):
    insert = first_in_first_out(job, job.share(0.4))
    for _ in job.each_round():
        insert()


@healthy()
def least_recently_used_cache(job):
    entries = OrderedDict()
    for _ in job.each_round():
        key = int(job.random.paretovariate(0.3))
        entries[key] = entries.pop(key, None) or job.hold()
        if len(entries) > 12:
            job.drop(entries.popitem(last=False)[1])


@healthy()
def cache_that_evicts_by_chance(job):
    insert = evicting_by_chance(job, 10)
    for _ in job.each_round():
        insert()


@healthy()
def large_cache_that_evicts_by_chance(job):
    insert = evicting_by_chance(job, 30)
    for _ in job.each_round():
        insert()


@healthy()
def cache_that_is_flushed(job):
    entries = []
    for _ in job.each_round():
        entries.append(job.hold())
        if len(entries) == 16:
            job.drop(*entries)
            entries.clear()


@healthy(needs_sizes=True)
def cache_with_a_limit_in_bytes(job):
    entries = deque()
    for _ in job.each_round():
        size = 2 * job.random.randint(1, 32)
        entries.append((job.hold(0, size), size))
        while sum(size for _, size in entries) > 512:
            job.drop(entries.popleft()[0])


@healthy(needs_sizes=True)
def larger_until_each_epoch_ends(job):
    growing_with_snapshots(job, 2, restarts=4)


@healthy()
def one_plan_for_each_size(job):
    seen = set()
    for _ in job.each_round():
        if (key := job.random.randrange(job.share(1 / 8))) not in seen:
            seen.add(key)
            job.hold()


@healthy()
def one_cache_for_two_phases(job):
    entries = deque()
    for number in job.each_round():
        entries.append(job.hold(1 + (number > job.share(0.7))))
        if len(entries) > job.share(0.3):
            job.drop(entries.popleft())


@healthy()
def staggered_caches(job):
    job.idle(3 * job.rounds * job.rank)
    first_in_first_out_cache(job)


@healthy()
def output_at_the_end(job):
    job.work(job.rounds)
    outputs = job.holds(12, path=1)
    job.launch(12, 20)
    job.drop(*outputs)


@healthy(set_aside=True)
def cache_that_replaces_at_random(job):
    entries = []
    for _ in job.each_round():
        if len(entries) == job.share(1 / 4):
            job.drop(entries.pop(job.random.randrange(len(entries))))
        entries.append(job.hold())


@healthy(set_aside=True)
def cache_that_keeps_its_first(job):
    for number in range(job.rounds):
        slot = job.hold()
        job.work()
        if number >= job.share(1 / 3):
            job.drop(slot)


@healthy(set_aside=True)
def requests_that_come_and_go(job):
    ends = []
    for number in job.each_round():
        ends += (
            (number + job.random.randint(1, 12), e) for e in job.holds(job.random.randint(0, 2))
        )
        job.drop(*(slot for end, slot in ends if end <= number))
        ends = [each for each in ends if each[0] > number]


@healthy(set_aside=True)
def collected_now_and_then(job):
    garbage = []
    for _ in job.each_round():
        garbage.append(job.hold())
        if len(garbage) >= job.random.randint(job.share(0.1), job.share(0.4)):
            job.drop(*garbage)
            garbage.clear()


@healthy(set_aside=True)
def second_model_half_way(job):
    for path in (0, 1):
        for _ in range(30):
            job.hold(path)
            job.launch(1, 2)
        job.work(job.share(1 / 2))


@healthy(set_aside=True)
def pool_that_grows_to_its_busiest_round(job):
    size = 0
    for _ in job.each_round():
        need = job.random.randint(1, 24)
        job.holds(max(need - size, 0))
        size = max(size, need)
