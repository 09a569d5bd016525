"""Reads what capture wrote, and turns addresses into names."""
