"""Findings, verdicts, the reconciliation with NVML, and remedies."""
