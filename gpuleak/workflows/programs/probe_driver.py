"""Asks whether this machine has a driver and a GPU. Run as a program, since a driver can crash."""

import ctypes
import json


def probe_driver() -> dict[str, object]:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return {"problem": "libcuda.so.1 was not found"}
    version, count = ctypes.c_int(), ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    if error := driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        problem = f"the driver found no usable GPU (CUDA error {error})"
        return {"version": version.value, "problem": problem}
    return {"version": version.value, "count": count.value}


if __name__ == "__main__":
    print(json.dumps(probe_driver()))
