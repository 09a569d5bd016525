"""Reads the file of `--metrics`."""

from pathlib import Path
from typing import NamedTuple

from prometheus_client.parser import text_string_to_metric_families


class Series(NamedTuple):
    samples: list

    def named(self, name):
        return [each for each in self.samples if each.name == f"gpuleak_{name}"]

    def values(self, name):
        return [each.value for each in self.named(name)]

    def verdicts(self, name="verdict"):
        return [each.labels["verdict"] for each in self.named(name) if each.value]


def read_metrics(path):
    """No series if the file is not there yet."""
    text = Path(path).read_text() if Path(path).exists() else ""
    return Series([e for family in text_string_to_metric_families(text) for e in family.samples])
