"""Reports blocks as PyTorch does: `report(*next(blocks))` adds no frame to the caller's stack."""

import ctypes

USAGE, DEVICE_0 = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", 1

report = ctypes.CDLL(None)[USAGE]
report.argtypes = [ctypes.c_long] * 5


def new_blocks():
    driver, context, segment = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    assert not driver.cuInit(0)
    assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    assert not driver.cuCtxSetCurrent(context)
    assert not driver.cuMemAlloc_v2(ctypes.byref(segment), ctypes.c_size_t(8 << 20))
    return iter([(segment.value + at, 512, 0, 0, DEVICE_0) for at in range(0, 8 << 20, 512)])
