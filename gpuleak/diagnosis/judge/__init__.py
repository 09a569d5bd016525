"""Decides whether something piles up with the work. docs/judging.md explains the method."""
