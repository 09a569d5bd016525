"""Logs what the devices report, and when processes end, beside a job."""
