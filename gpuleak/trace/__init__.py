"""The portable file: its records, writing and reading."""
