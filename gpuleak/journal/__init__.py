"""Reads what the hook and the sampler wrote, and turns addresses into names."""
