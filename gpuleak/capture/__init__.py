"""Gets the hook and the sampler into a job. Knows nothing of what a leak is."""
