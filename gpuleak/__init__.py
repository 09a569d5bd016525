"""Find out why GPU memory keeps growing although your code frees everything."""

__version__ = "0.1.0"
