"""Reports blocks as PyTorch does, from code that is compiled anew each time under three names.

Each code object takes the address of the one before it.
"""

import ctypes

USAGE, DEVICE_0 = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", 1

driver, context, segment = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert not driver.cuInit(0)
assert not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
assert not driver.cuCtxSetCurrent(context)
assert not driver.cuMemAlloc_v2(ctypes.byref(segment), ctypes.c_size_t(1 << 20))
report = ctypes.PyDLL(None)[USAGE]
report.argtypes = [ctypes.c_long] * 5
for number, name in enumerate("abbccc" * 200):
    address = segment.value + 512 * number
    exec(compile("report(address, 512, 0, 0, DEVICE_0)", f"{name}.py", "exec"))
