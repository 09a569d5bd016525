"""Strings the stages together."""
