"""A user's test suite, for gpuleak's pytest plugin to judge."""

import ctypes
import os
import subprocess
import time

import pytest

driver = ctypes.CDLL("libcuda.so.1") if "GPULEAK_JOURNALS" in os.environ else None


def allocate(megabytes):
    context, address = ctypes.c_void_p(), ctypes.c_uint64()
    if driver:
        driver.cuInit(0)
        driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        driver.cuCtxSetCurrent(context)
        assert driver.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(megabytes << 20)) == 0
    return address


def test_leaks():
    for _ in range(40):
        allocate(4)


def test_leaks_and_then_sleeps():
    for _ in range(40):
        allocate(4)
    time.sleep(0.5)


def test_frees_after_another_leaked():
    for _ in range(40):
        address = allocate(4)
        assert not driver or driver.cuMemFree_v2(address) == 0


def test_child_leaks():
    assert not driver or subprocess.run([os.environ["CASE"]]).returncode == 0


def test_child_is_healthy():
    assert not driver or subprocess.run([os.environ["CASE"], "healthy"]).returncode == 0


@pytest.mark.gpuleak(max_bytes="200MiB")
def test_leaks_within_budget():
    for _ in range(40):
        allocate(4)


@pytest.mark.gpuleak(max_bytes="8MiB")
def test_one_buffer_over_budget():
    allocate(64)


@pytest.mark.gpuleak(max_bytes="8 MBi")
def test_misspelt_budget():
    pass


def test_without_gpu():
    pass
