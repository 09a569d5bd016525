"""Asks whether this machine has a driver and a GPU. Run as a program, since a driver can crash."""

import ctypes
import json

from gpuleak.workflows.programs.runtimes import RUNTIMES, CallFailed

_NONE_FOUND = "libcuda.so.1 was not found, nor AMD's or Intel's runtime"


def probe_cuda() -> dict[str, object]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"problem": _NONE_FOUND}
    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if error := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        problem = f"the driver found no usable GPU (CUDA error {error})"
        return {"version": version.value, "problem": problem}
    return {"version": version.value, "count": count.value}


def probe_runtime(vendor: str) -> dict[str, object]:
    try:
        return {"vendor": vendor, "count": RUNTIMES[vendor]().device_count}
    except FileNotFoundError:
        return {"problem": _NONE_FOUND}
    except (CallFailed, AttributeError) as error:
        file = RUNTIMES[vendor].FILES[0]
        return {"vendor": vendor, "problem": f"{file} found no usable GPU ({error})"}


def probe_driver() -> dict[str, object]:
    """The first vendor with a GPU, or else the first with a runtime."""
    answer = probe_cuda()
    for vendor in RUNTIMES:
        if "problem" in answer:
            other = probe_runtime(vendor)
            answer = answer if "problem" in other and answer["problem"] != _NONE_FOUND else other
    return answer


if __name__ == "__main__":
    print(json.dumps(probe_driver()))
