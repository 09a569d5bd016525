"""A quick part of the corpus. tests/benchmarks/run verdicts scores much more of it."""

import random

import pytest
from support.corpus.generated import generated_trace
from support.corpus.hooked import hooked_trace
from support.corpus.jobs import FORMS, Job, all_jobs
from support.corpus.scoring import gpuleak_answer, score
from support.corpus.script import NOISE_LEVELS
from support.corpus.shapes import SHAPES

pytestmark = [pytest.mark.slow, pytest.mark.no_cover]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rounds", "wrong", "undecided"), [(200, 0, 0.15), (60, 0.03, 0.3)])
def test_each_shape_once(form, rounds, wrong, undecided):
    """The bounds allow for a sample of one job a shape."""
    jobs = [e for e in all_jobs() if (e.form, e.rounds) == (form, rounds) and e.ranks <= 2]
    random.Random(form).shuffle(jobs)
    chosen = {each.shape: each for each in jobs}.values()
    result = score((each, gpuleak_answer(generated_trace(each))) for each in chosen)
    assert result.count == sum(not (form == "count" and e.needs_sizes) for e in SHAPES.values())
    assert result.leaks_passed + result.healthy_accused <= wrong * result.count, result
    assert result.undecided <= undecided * result.count, result


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", ["then-a-save", "there-and-back"])
def test_through_the_hook(programs, shape, form):
    job = Job(shape, form, 120, 0, 1)
    answer = gpuleak_answer(hooked_trace(job, programs.build("corpus_player")))
    assert answer == (int(job.leaks), False)


@pytest.mark.parametrize("noise", NOISE_LEVELS)
@pytest.mark.parametrize(
    "shape",
    [
        "larger-beside-its-best-version",
        "larger-beside-three-versions",
        "larger-until-each-epoch-ends",
    ],
)
def test_earlier_versions_of_a_growing_buffer_neither_hide_nor_make_a_leak(shape, noise):
    job = Job(shape, "own", 200, noise, 1)
    assert gpuleak_answer(generated_trace(job)) == (int(job.leaks), False)
