"""A process's rank, from its launcher's variables."""

from collections.abc import Mapping

# Launchers nest and outer variables are inherited, so the usual innermost comes first.
RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")


def find_rank(settings: Mapping[str, str]) -> int | None:
    for name in RANK_VARIABLES:
        value = settings.get(name, "")
        # RANK alone is too common a name to trust.
        if value.isdecimal() and len(value) < 10 and (name != "RANK" or "WORLD_SIZE" in settings):
            return int(value)
    return None
