"""Whether a run passes: budgets, baselines and suppressions."""
