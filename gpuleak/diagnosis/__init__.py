"""Turns a trace into findings, verdicts, an account of NVML's growth, and remedies."""
