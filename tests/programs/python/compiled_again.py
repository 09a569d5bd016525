"""compiled_again.py [displace]: makes blocks from code that is compiled anew under three names.

Each code object takes the address of the one before it. With `displace`, the function that frees
code is set back after the first block, as by a profiler that had replaced it and now stops.
"""

import ctypes
import sys
import types

from reporting import new_blocks, report  # noqa: F401

deallocator = ctypes.c_void_p.from_address(id(types.CodeType) + 48)
original, blocks = deallocator.value, new_blocks()
for name in "abbccc" * 200:
    exec(compile("report(*next(blocks))", f"{name}.py", "exec"))
    if "displace" in sys.argv:
        deallocator.value = original
