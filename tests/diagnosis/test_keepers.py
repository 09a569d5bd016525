"""The advice that follows from a path names what the user can change."""

import pytest

from gpuleak.diagnosis.findings.keepers import advice_for
from gpuleak.trace.model import Keeper

MODEL = "main() local model -> Net._modules -> dict[12]"
GRAPH = "grad_fn -> tensors saved for backward"


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        (f"{MODEL} -> Block.cache -> list[40]", "Remove entries from `Block.cache`"),
        (f"{MODEL} -> Block.average -> {GRAPH}", "what goes into `Block.average`"),
        (f"{MODEL} -> Linear._parameters -> dict['weight']", "Remove entries from `Net._modules`"),
        (f"{MODEL} -> Linear._parameters -> dict['bias'] -> grad -> {GRAPH}", "create_graph=True"),
        ("global df -> DataFrame._mgr -> BlockManager -> ndarray[90]", "Remove entries from `df`"),
        ("global keep -> keep() default argument -> list[9]", "Remove entries from `keep`"),
        ("main() local data -> cycle -> list[40]", "itertools.cycle"),
        ("weakref.finalize -> finalize._registry -> dict[40] -> _Info.args", "weakref.finalize"),
        ("global _13", "%reset out"),
    ],
)
def test_advice(path, advice):
    assert advice in advice_for(Keeper(path.split(" -> ")), "PyTorch")[0]


def test_redacted_key_is_no_name():
    steps = ["global stats", "Stats.by_name", "defaultdict[...]", "list[279]"]
    assert "`Stats.by_name`" in advice_for(Keeper(steps), "PyTorch")[0]
