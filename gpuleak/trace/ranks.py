"""A process's rank and its job's size, from its launcher's variables."""

from collections.abc import Iterable, Mapping

from gpuleak.trace.model import Process

# Launchers nest and outer variables are inherited, so the usual innermost comes first.
RANK_VARIABLES = (
    "RANK",
    "OMPI_COMM_WORLD_RANK",
    "PMI_RANK",
    "PMIX_RANK",
    "FLUX_TASK_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
)
SIZE_VARIABLES = (
    "WORLD_SIZE",
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "FLUX_JOB_SIZE",
    "SLURM_STEP_NUM_TASKS",
)


def find_rank(settings: Mapping[str, str]) -> int | None:
    for name in RANK_VARIABLES:
        value = settings.get(name, "")
        # RANK alone is too common a name to trust.
        if value.isdecimal() and len(value) < 10 and (name != "RANK" or "WORLD_SIZE" in settings):
            return int(value)
    return None


def largest_setting(processes: Iterable[Process], *names: str) -> int:
    """The largest count that any of the processes has in those variables, or 0."""
    stated = (each.settings.get(name, "") for each in processes for name in names)
    return max((int(text) for text in stated if text.isdecimal() and len(text) < 8), default=0)
