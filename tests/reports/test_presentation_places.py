"""Which line and which function a report names for a stack."""

import pytest
from support.recorded import RECORDED, edited_sample

from gpuleak.diagnosis.model import Attribution, ProcessName
from gpuleak.diagnosis.stacks.reading import Stacks
from gpuleak.reports import wording
from gpuleak.trace.reader import read_trace

PACKAGES = "/venv/lib/python3.12/site-packages"
SPAWN = [("spawn_main", "/usr/lib/python3.12/multiprocessing/spawn.py"), ("<module>", "<string>")]


def read(*frames):
    """Of Python frames, innermost first, each on line 5."""

    def add_stack(trace):
        first = len(trace["frames"])
        trace["frames"] += [{"function": name, "file": file, "line": 5} for name, file in frames]
        trace["stacks"].append(list(range(first, first + len(frames))))

    trace = read_trace(edited_sample(add_stack))
    return Stacks(trace)[len(trace.stacks) - 1]


def holding(*frames):
    stack, pids = read(*frames), (ProcessName("node", 1, None),)
    attribution = Attribution(
        stack.library, None, None, pids, stack.frames, stack.site, stack.through
    )
    return wording.holding(attribution)


@pytest.mark.parametrize("folder", [PACKAGES, "/home/ada/clone"])
def test_demo_names_its_own_line_wherever_it_is_installed(folder):
    demo = ("consume", f"{folder}/gpuleak/workflows/programs/leak_demo.py")
    assert holding(demo, *SPAWN) == "pid 1  consume  leak_demo.py:5"


def test_script_from_the_command_line_is_a_site_where_there_is_no_other():
    assert read(("zeros", f"{PACKAGES}/cupy/basic.py"), SPAWN[1]).site.file == "<string>"


@pytest.mark.parametrize("inner", ["_wrapped_call_impl", "Module._call_impl", "wrapper"])
def test_frameworks_inner_function_is_not_named_beside_the_users_line(inner):
    frames = (inner, f"{PACKAGES}/torch/nn/module.py"), ("train", "/src/train.py")
    assert holding(*frames) == "pid 1  PyTorch, from train  train.py:5"
    assert not (read(*frames).through or "").endswith("_impl")


def test_public_function_of_a_c_library_is_named():
    stacks = Stacks(trace := read_trace(RECORDED / "openmpi4-random.json.gz"))
    assert "MPI_Waitall" in {stacks[at].through for at in range(len(trace.stacks))}
