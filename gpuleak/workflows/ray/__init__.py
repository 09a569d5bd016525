"""Jobs on a Ray cluster: joining their workers, naming their actors, and missing none."""
