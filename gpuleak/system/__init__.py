"""What every stage needs of the machine: /proc, clocks, files, units and the log."""
