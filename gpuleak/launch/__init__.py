"""Gets the hook into a new job: its environment, launchers and other nodes."""
