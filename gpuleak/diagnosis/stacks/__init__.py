"""Whose code a stack shows, and how its places are written."""
