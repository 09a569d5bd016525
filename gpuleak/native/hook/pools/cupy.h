/* CuPy's pools: wraps MemoryPool.malloc, and the deallocation of what that returns. */
#pragma once

#include <stdbool.h>

/* With the GIL. Returns false while CuPy's module has not been imported far enough. */
bool follow_cupy(void);
