"""Keeps a busy node's ordinary references in compiled code, which repeats what the rules did."""
