"""Replays calls to know which memory exists and who references it."""
