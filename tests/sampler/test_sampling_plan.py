"""How much of a job's time NVML is given, on a made-up clock."""

import pytest

from gpuleak.sampler.plan import SamplingPlan


def sampled(is_shared, list_cost_s, seconds, arrivals=(), is_attached=False):
    """When each device was read, and when its processes were listed."""
    plan, now_s, arrivals = SamplingPlan(0, is_attached), 0, list(arrivals)
    readings, lists = ({uuid: [] for uuid in is_shared} for _ in range(2))
    while now_s < seconds:
        if arrivals and arrivals[0] <= now_s:
            plan.note_arrival(arrivals.pop(0))
        for uuid, with_processes in plan.choose(now_s, is_shared).items():
            readings[uuid].append(now_s)
            if with_processes:
                lists[uuid].append(now_s)
                plan.note_list(uuid, now_s, list_cost_s)
        now_s += plan.pause_s(now_s, 0.0001)
    return readings, lists


@pytest.mark.parametrize("gpus", [1, 8])
def test_checks_of_the_jobs_own_gpus_take_a_five_hundredth_of_the_time(gpus):
    _, lists = sampled(dict.fromkeys(map(str, range(gpus)), False), 0.0008, 20)
    later_lists = sum(len(times) - 1 for times in lists.values())
    assert 1 / 2000 < later_lists * 0.0008 / 20 <= 1 / 500


def test_shared_gpu_is_read_only_with_its_list_and_does_not_slow_the_jobs_own():
    readings, lists = sampled({"own": False, "shared": True}, 0.001, 0.995)
    assert readings["shared"] == lists["shared"]
    assert (len(readings["own"]), len(lists["shared"])) == (100, pytest.approx(10, abs=1))


def test_old_job_on_a_shared_gpu_gives_lists_a_five_hundredth_of_the_time():
    _, lists = sampled({"shared": True}, 0.001, 200)
    assert 1 / 700 < sum(each >= 100 for each in lists["shared"]) * 0.001 / 100 <= 1 / 500


def test_new_process_is_looked_for_at_once_however_costly_a_list_is():
    _, lists = sampled({"own": False}, 0.1, 5, arrivals=[3])
    assert lists["own"] == [0, pytest.approx(3, abs=0.02)]


def test_old_job_is_read_ten_times_a_second_and_checked_once():
    readings, lists = sampled({"own": False}, 0.0001, 130)
    late = [sum(each >= 30 for each in times["own"]) for times in (readings, lists)]
    assert late == [pytest.approx(1000, abs=1), pytest.approx(100, abs=10)]


def test_brief_attach_gets_every_reading():
    readings, _ = sampled({"shared": True}, 0.001, 0.995, is_attached=True)
    assert len(readings["shared"]) == 100
