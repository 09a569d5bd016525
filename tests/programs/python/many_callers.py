"""Makes blocks from more stacks than the hook keeps at hand, and wherever a thread's state is new.

It needs an empty library _C.so on its path, for the hook to take it for a framework's program.
"""

import atexit
import contextlib
import ctypes
import os
import threading

from reporting import new_blocks, report  # noqa: F401


def maker(name):
    code = compile("lambda *_: report(*next(blocks)) and None", f"{name}.py", "eval")
    return eval(code, globals())


atexit.register(maker("late"))  # after the hook's own
with contextlib.suppress(ImportError):
    import _C  # noqa: F401

if not os.fork():
    blocks = new_blocks()
    for make in [maker("child")] * 3:
        make()
    ctypes.CDLL(None).exit(0)
os.wait()

blocks = new_blocks()
for make in [maker(f"line{number}") for number in range(5000)] * 2:
    make()

# Python makes a state for each call from a native thread, and frees it again.
libc, thread = ctypes.CDLL(None), ctypes.c_void_p()
native, threaded = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(maker("native")), maker("thread")
for _ in range(5):
    assert not libc.pthread_create(ctypes.byref(thread), None, native, None)
    assert not libc.pthread_join(thread, None)
    worker = threading.Thread(target=threaded)
    worker.start()
    worker.join()
