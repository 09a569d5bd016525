"""Gets the hook into a job that is already running."""
