"""The Python that the hook runs inside the traced program, in a thread of its own.

It travels as text in the hook, and may import only the standard library and its own modules. It
runs none of the program's code, keeps none of its objects alive, and records no values.
"""
