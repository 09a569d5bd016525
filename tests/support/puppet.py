"""A process that makes whichever driver calls a test tells it to."""

import ctypes
import os
import pickle
import socket
import subprocess
import sys
from typing import NamedTuple


class Out(NamedTuple):
    """An argument that the call writes through. Up to 8 bytes come back as a number."""

    size: int = 8


class ByValue(NamedTuple):
    content: bytes


OUT = Out()


class Puppet:
    def __init__(self, environment):
        self._socket, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._process = subprocess.Popen(
            [sys.executable, __file__, str(far_end.fileno())],
            env=environment,
            pass_fds=[far_end.fileno()],
        )
        far_end.close()
        self.pid = self._process.pid

    def _ask(self, *request, descriptors=()):
        socket.send_fds(self._socket, [pickle.dumps(request)], descriptors)
        answer, received, _, _ = socket.recv_fds(self._socket, 1 << 16, 1)
        assert answer, f"the process died during {request}"
        return received[0] if received else pickle.loads(answer)

    def call(self, name, *arguments):
        """Returns the result and then each output. `name` may be LIBRARY:FUNCTION."""
        plain = [
            (type(each).__name__, *each) if isinstance(each, tuple) else each for each in arguments
        ]
        return self._ask("call", name, plain)

    def result(self, name, *arguments):
        return self.call(name, *arguments)[0]

    def __getattr__(self, name):
        """Makes a call that must succeed, and returns its outputs."""

        def succeed(*arguments):
            result, *outputs = self.call(name, *arguments)
            assert result == 0, f"{name} returned {result}"
            return outputs[0] if len(outputs) == 1 else outputs

        return succeed

    def evaluate(self, expression):
        return self._ask("evaluate", expression)

    def pass_descriptor(self, descriptor, receiver):
        """Returns its number in the receiver."""
        copy = self._ask("send", descriptor)
        try:
            return receiver._ask("receive", descriptors=[copy])
        finally:
            os.close(copy)

    def kill(self):
        self._process.kill()
        self._process.wait()
        self._socket.close()


def _call(driver, name, arguments):
    passed, outputs = [], []
    for each in arguments:
        if isinstance(each, tuple) and each[0] == "Out":
            outputs.append(ctypes.create_string_buffer(each[1]))
            passed.append(outputs[-1])
        elif isinstance(each, tuple):
            fields = [("content", ctypes.c_char * len(each[1]))]
            struct = type("Struct", (ctypes.Structure,), {"_fields_": fields})
            passed.append(struct.from_buffer_copy(each[1]))
        else:
            passed.append(ctypes.c_uint64(each) if isinstance(each, int) else each)
    library, _, name = name.rpartition(":")
    result = (ctypes.CDLL(library) if library else driver)[name](*passed)
    values = (
        int.from_bytes(each.raw, "little") if len(each) <= 8 else each.raw for each in outputs
    )
    return (result, *values)


def _serve(connection):
    import fcntl
    import mmap
    import threading

    import pynvml

    driver = ctypes.CDLL("libcuda.so.1")
    names = {"ctypes": ctypes, "driver": driver, "os": os, "pynvml": pynvml}
    names.update(fcntl=fcntl, mmap=mmap, threading=threading)
    while True:
        message, received, _, _ = socket.recv_fds(connection, 1 << 16, 1)
        if not message:
            return
        verb, *rest = pickle.loads(message)
        answer, descriptors = None, []
        if verb == "call":
            answer = _call(driver, *rest)
        elif verb == "evaluate":
            answer = eval(rest[0], names)
        elif verb == "send":
            descriptors = rest
        else:
            answer = received[0]
        socket.send_fds(connection, [pickle.dumps(answer)], descriptors)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
