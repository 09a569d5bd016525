"""Settings that stop a leak, and what runs under them show."""
