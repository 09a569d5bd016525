"""Seeded jobs whose truth is known from how they were made, to score the judge on."""
