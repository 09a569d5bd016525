"""How often the verdict is wrong on the corpus, beside release 0.2.1 and a slope test.

It takes a seeded sample of 600 generated and 80 hooked jobs for each of `--rounds`.
"""

import functools
import multiprocessing
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

from benchmarks.measuring import heading, programs, row
from support.corpus.generated import generated_trace
from support.corpus.hooked import hooked_trace
from support.corpus.jobs import all_jobs
from support.corpus.scoring import Answer, gpuleak_answer, score, slope_answer
from support.corpus.shapes import SHAPES
from support.recorded import TESTS

from gpuleak.trace.writer import write_trace

_SEED = 2
"""The judge was tuned on earlier ones."""
_RELEASE = "58b96997b64b32df5d5acb324a9174251d0d7ac6"
_RELEASES_CHECK = """
import sys
sys.meta_path[:] = [each for each in sys.meta_path if "editable" not in type(each).__module__]
import gpuleak
from gpuleak.diagnosis.gate import rule
assert gpuleak.__version__ == "0.2.1"
for path in sys.stdin:
    found = gpuleak.load(path.strip())
    is_undecided = not found.failing and any(e.verdict == "undecided" for e in found.findings)
    print(rule(found).exit_status, int(is_undecided), flush=True)
"""


@functools.cache
def _release():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", _RELEASES_CHECK], cwd="release", **pipes)


def releases_answer(trace):
    """It reads the same trace, and ignores the fields that it does not know."""
    path = Path(f"{os.getpid()}.json").absolute()
    write_trace(trace, path, keeps_earlier=False)
    print(path, file=_release().stdin, flush=True)
    return Answer(*map(int, _release().stdout.readline().split()))


_JUDGES = {"gpuleak": gpuleak_answer, "0.2.1": releases_answer, "Slope": slope_answer}


def answers_to(job, player):
    trace = hooked_trace(job, player) if player else generated_trace(job)
    return {name: judge(trace) for name, judge in _JUDGES.items()}


def print_rows(title, results):
    for judge in _JUDGES:
        each = score((job, answers[judge]) for job, answers in results)
        parts = (each.leaks_passed, each.healthy_accused, each.undecided)
        wholes = (each.leaks, each.healthy, each.count)
        cells = (f"{a} of {b} ({a / max(b, 1):.1%})" for a, b in zip(parts, wholes, strict=True))
        row(title if judge == "gpuleak" else "", judge, *cells)


def main(rounds):
    Path("release").mkdir()
    archive = subprocess.check_output(["git", "archive", _RELEASE, "gpuleak"], cwd=TESTS.parent)
    subprocess.run(["tar", "-x", "-C", "release"], input=archive, check=True)
    jobs = all_jobs(_SEED)
    random.Random(_SEED).shuffle(jobs)
    player = programs().build("corpus_player")
    mistakes = Counter()
    heading("Jobs", "Judge", "Leaks that pass", "Healthy jobs accused", "Undecided")
    for name, sample, program in (
        ("Generated", jobs[: 600 * rounds], None),
        ("Hooked", jobs[-80 * rounds :], player),
    ):
        with multiprocessing.Pool() as pool:
            answers = pool.starmap(answers_to, [(job, program) for job in sample], 4)
        results = list(zip(sample, answers, strict=True))
        for length, is_short in (("200 and 600", False), ("60", True)):
            chosen = [each for each in results if (each[0].rounds == 60) == is_short]
            print_rows(f"{name}, {length} rounds", chosen)
            if not program:
                aside = [each for each in chosen if SHAPES[each[0].shape].is_set_aside]
                print_rows("Of those, the shapes set aside", aside)
        for job, each in results:
            if each["gpuleak"].exit_status == int(not job.leaks):
                mistakes[name, job.shape, job.form, job.rounds] += 1
    print()
    heading("Wrong in", "Shape", "Form", "Rounds", "Jobs")
    for key, count in sorted(mistakes.items()):
        row(*key, count)
