"""Turns judged causes into findings: their size, id, holder and owner."""
